"""An experiment is one cell of a results table, and a model is the stages of training behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from cdfsl_lib.data.images import PAPER_RATIO, PAPER_SEED
from cdfsl_lib.errors import unknown
from cdfsl_lib.models.episodic import Options
from cdfsl_lib.models.episodic.files import method_class
from cdfsl_lib.models.ours.recipe import Recipe
from cdfsl_lib.training.config import PAPER_GAMMA, PretrainConfig

SCHEME_TITLES = {
    "untrained": "Untrained",
    "sl": "SL",
    "ssl": "SSL",
    "msl": "MSL",
    "sl->ssl": "SL → SSL",
    "sl->msl": "SL → MSL",
    "sl->msl+": "SL → MSL⁺",
    "msl->ssl": "MSL → SSL",
    "ssl->msl": "SSL → MSL",
    "target_sl": "SL on the target",
    "episodic": "",  # such a model goes by its method's name
    "ours": "Ours",
}
SCHEDULES = ("standard", "extended", "repeated")
PUBLIC_SOURCE = "imagenet"  # SL on it is never trained here: its weights are public
SOURCE_EXTRACTOR = "source"  # the backbone that SL trains on the source, for a run without public weights


@dataclass(frozen=True)
class Experiment:
    """Use `normalised` before comparing two: it clears the fields that the scheme does not use."""

    scheme: str
    target: str
    backbone: str
    n_shot: int
    source: str = ""
    method: str = "simclr"
    augmentation: str = "strong"
    gamma: float | Literal["rising"] | None = PAPER_GAMMA
    source_batch_size: int | None = None
    schedule: str = "standard"
    unlabeled_ratio: float = PAPER_RATIO
    split_seed: int = PAPER_SEED
    seed: int = 0
    variant: Any = ()  # changes to the options of an episodic method or to our recipe: a mapping, or its items

    @property
    def target_part(self) -> "Part":
        """Episodic methods use no target images in training, and are tested on all of them."""
        return Part(self.target, (self.unlabeled_ratio, self.split_seed) if self.unlabeled_ratio else None)

    @property
    def recipe(self) -> Recipe:
        return Recipe(**dict(self.variant))

    @property
    def is_public(self) -> bool:
        return (self.scheme, self.source) == ("sl", PUBLIC_SOURCE)

    def normalised(self) -> "Experiment":
        if self.scheme not in SCHEME_TITLES:
            raise unknown("scheme", self.scheme, SCHEME_TITLES)
        if self.schedule not in SCHEDULES:
            raise unknown("schedule", self.schedule, SCHEDULES)
        steps = set(self.scheme.split("->"))
        changes = dict(self.variant).items()
        cleared: dict[str, Any] = {
            "variant": tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in changes)
        }
        if self.scheme == "episodic":
            cleared.update(unlabeled_ratio=0.0, augmentation="")
        if self.scheme == "ours":
            cleared.update(backbone="+".join(each.backbone for each in self.recipe.networks), augmentation="", seed=0)
        if not steps & {"sl", "msl", "msl+", "episodic"}:
            cleared["source"] = ""
        if not steps & {"ssl", "msl", "msl+", "episodic"}:
            cleared["method"] = ""
        if "msl" not in steps:
            cleared.update(gamma=None, source_batch_size=None)
        if self.scheme == "untrained":
            cleared.update(augmentation="strong", schedule="standard")
        if self.is_public:
            cleared.update(augmentation="base", schedule="standard", seed=0)
        return replace(self, **cleared)


@dataclass(frozen=True)
class Part:
    """A dataset, or the unlabelled side of one of its splits."""

    name: str
    split: tuple[float, int] | None = None

    def __str__(self) -> str:
        if self.split is None or self.split == (PAPER_RATIO, PAPER_SEED):
            return self.name
        return f"{self.name} ({self.split[0]:.0%}, split {self.split[1]})"


@dataclass(frozen=True)
class EpisodicStage:
    method: str
    options: Options

    @property
    def settings(self) -> dict[str, Any]:
        return self.options.model_dump(exclude={"episodes"} if self.options.budget else None)

    def describe(self, datasets: Sequence[str]) -> str:
        return f"{method_class(self.method).title or self.method} on {datasets[0]}"


@dataclass(frozen=True)
class Model:
    """A backbone with the stages that train it, in order. Equal models are trained once."""

    backbone: str
    pretrained: bool
    seed: int
    image_size: int
    # Settings, the source, and the target or, for an episodic stage, the validation set.
    stages: tuple[tuple[PretrainConfig | EpisodicStage, Part | None, Part | None], ...] = ()

    def __str__(self) -> str:
        """Such as "resnet10: SL on mini_imagenet → SSL (byol) on eurosat [epochs=10]", with unusual settings."""
        steps = ["public weights"] * self.pretrained
        for config, *parts in self.stages:
            settings = config.options if isinstance(config, EpisodicStage) else config
            changes = settings.model_dump(exclude_defaults=True, exclude={"scheme", "method"})
            unusual = f" [{', '.join(f'{name}={value}' for name, value in changes.items())}]" * bool(changes)
            steps.append(config.describe([str(part) for part in parts if part]) + unusual)
        return f"{self.backbone}: {' → '.join(steps) or 'untrained'}"

    @property
    def is_episodic(self) -> bool:
        return bool(self.stages) and isinstance(self.stages[-1][0], EpisodicStage)

    @property
    def episodic_stage(self) -> EpisodicStage:
        return next(config for config, *_ in self.stages if isinstance(config, EpisodicStage))

    @property
    def parent(self) -> "Model":
        return replace(self, stages=self.stages[:-1])

    @property
    def lineage(self) -> list["Model"]:
        """The model after each of its stages."""
        return [replace(self, stages=self.stages[:count]) for count in range(1, len(self.stages) + 1)]

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(part.name for _, *parts in self.stages for part in parts if part))
