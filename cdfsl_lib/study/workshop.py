"""Carries out experiments over the cache: finds the data, trains the models and scores them."""

import warnings
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from cdfsl_lib import store
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.episodic_evaluation import EncodedImages, encode
from cdfsl_lib.evaluation import embed, evaluate
from cdfsl_lib.extraction import extract
from cdfsl_lib.hardware import Hardware, choose_hardware
from cdfsl_lib.metrics import Score
from cdfsl_lib.models.backbones import Backbone, load_backbone
from cdfsl_lib.models.episodic import EpisodicMethod
from cdfsl_lib.models.ours.adaptation import Adaptation
from cdfsl_lib.progress import report
from cdfsl_lib.samplers import Episodes
from cdfsl_lib.study.datasets import Datasets
from cdfsl_lib.study.experiments import EpisodicStage, Experiment, Model
from cdfsl_lib.study.parameters import Parameters
from cdfsl_lib.study.stages import model_of
from cdfsl_lib.training.config import PretrainConfig
from cdfsl_lib.training.episodic.train import meta_train, run_identity
from cdfsl_lib.training.methods import stage_identity
from cdfsl_lib.training.pretrain import CollapseWarning, pretrain

T = TypeVar("T")


class Workshop(Datasets):
    """Entries here are keyed by settings, not weights, so a cached result needs no model to be loaded."""

    def __init__(self, parameters: Parameters, may_download: bool = True) -> None:
        super().__init__(parameters, may_download)
        self.model = cache(partial(model_of, parameters=parameters))
        self._latest: dict[str, tuple[object, Any]] = {}

    @cached_property
    def hardware(self) -> Hardware:
        return choose_hardware(self.parameters.device, self.parameters.precision)

    def datasets_of(self, experiment: Experiment) -> list[str]:
        return [*self.model(experiment).datasets, experiment.target]

    def entry(self, kind: str, model: Model, *determinants: object) -> store.Entry:
        stages = [
            [identity_of(config), [part and self.images(part).identity for part in parts]]
            for config, *parts in model.stages
        ]
        upstream = [store.RECIPE_VERSIONS[name] for name in ("pixels", "backbones", "features")]
        upstream += [store.RECIPE_VERSIONS["models"]] * model.is_episodic
        described = vars(model) | {"stages": stages}
        return store.Entry(kind, described, upstream, self.hardware.identity, *determinants)

    def summary(self, compute: Callable[[], dict[str, Any]], model: Model, *determinants: object) -> dict[str, Any]:
        """Plain values that `compute` derives from a model, cached."""
        return self.entry("summaries", model, *determinants).get(lambda: store.Record(values=compute())).values

    def is_trained(self, model: Model) -> bool:
        return self.entry("summaries", model, "history").path.exists()

    def history(self, model: Model) -> dict[str, Any]:
        """The steps, loss and spread of the model's last stage."""
        entry = self.entry("summaries", model, "history")
        if not entry.load():
            self.trained(model)
        return store.read(entry.path, entry.kind).values

    def backbone(self, model: Model) -> Backbone:
        return self.trained(model) if model.stages else load_backbone(model.backbone, model.pretrained, model.seed)

    def trained(self, model: Model) -> Any:
        """A backbone, or an episodic method if the last stage is one."""
        result: Any = self._keep_latest("model", model, lambda: self._train(model))
        self.summary(lambda: result.history if model.is_episodic else result.history[-1], model, "history")
        return result

    def _train(self, model: Model) -> Backbone | EpisodicMethod:
        config, *parts = model.stages[-1]
        source, other = (self.images(part) if part else None for part in parts)
        arguments = {"backbone": self.backbone(model.parent), "source": source, **self.placement}
        if not self.is_trained(model):
            report(f"Training {model.backbone}: {config.describe([each.name for each in (source, other) if each])}")
        if isinstance(config, EpisodicStage):
            return meta_train(config.method, validation=other, **arguments, **config.settings)
        with warnings.catch_warnings(action="ignore", category=CollapseWarning):  # the tables mark it
            return pretrain(target=other, **arguments, **dict(config))

    @property
    def placement(self) -> dict[str, Any]:
        return {"device": self.parameters.device, "precision": self.parameters.precision}

    def _keep_latest(self, kind: str, key: object, compute: Callable[[], T]) -> T:
        """Neighbouring experiments share their model and features, and one of each is all that memory must hold."""
        if kind not in self._latest or self._latest[kind][0] != key:
            self._latest.pop(kind, None)
            self._latest[kind] = key, compute()
        return self._latest[kind][1]

    def features(self, model: Model, images: ImageSet) -> Tensor:
        def compute() -> Tensor:
            return embed(self.backbone(model), images, model.image_size, **self.placement)

        return self._keep_latest("features", (model, images.identity), compute)

    def encoded(self, model: Model, images: ImageSet) -> EncodedImages:
        """The columns of a label table are sets of the same files, and share their codes."""
        key = model, images.root, images.files
        return self._keep_latest("features", key, lambda: encode(self.trained(model), images, **self.placement))

    def adapted(self, experiment: Experiment) -> tuple[Adaptation, Tensor]:
        """Our recipe, fitted to the target's unlabelled part, and what it makes of the labelled part."""
        recipe, part = experiment.recipe, experiment.target_part

        def compute() -> tuple[Adaptation, Tensor]:
            adaptation = Adaptation.fit(recipe, extract(recipe, self.images(part), self.hardware))
            return adaptation, adaptation(extract(recipe, self.labeled(experiment), self.hardware))

        return self._keep_latest("features", (recipe, part), compute)

    def score_entry(self, experiment: Experiment) -> store.Entry:
        head: object = self.parameters.head
        if experiment.scheme == "episodic":
            head = None
        elif experiment.scheme == "ours":
            head = [experiment.recipe.identity, self.images(experiment.target_part).identity, self.hardware.integers]
        protocol = [self.labeled(experiment).identity, self.episode_shape(experiment), head]
        return self.entry("scores", self.model(experiment), protocol)

    def score(self, experiment: Experiment) -> Score:
        def compute() -> store.Record:
            score = self._score(experiment, self.episodes(experiment))
            return store.Record(
                {"accuracy": torch.from_numpy(score.per_episode)}, {"episodes": score.episodes_identity}
            )

        record = self.score_entry(experiment).get(compute)
        return Score(record.tensors["accuracy"].numpy(), record.values["episodes"])

    def _score(self, experiment: Experiment, episodes: Episodes) -> Score:
        model, labeled = self.model(experiment), self.labeled(experiment)
        if experiment.scheme == "episodic":
            return self.encoded(model, labeled).score(episodes)
        if experiment.scheme == "ours":
            adaptation, features = self.adapted(experiment)
            return evaluate(features, episodes, adaptation.head)
        return evaluate(self.features(model, labeled), episodes, self.parameters.head)


def identity_of(config: PretrainConfig | EpisodicStage) -> list[object]:
    return run_identity(config.method, config.options) if isinstance(config, EpisodicStage) else stage_identity(config)
