"""One stage of pre-training: cached, resumable, and the same loop for every scheme."""

import copy
import math
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cdfsl_lib import store
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.errors import InputError, TrainingError
from cdfsl_lib.evaluation import check_inputs, compute_features
from cdfsl_lib.hardware import Hardware, choose_hardware
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.pretraining import Method
from cdfsl_lib.training.batches import Batches, Part
from cdfsl_lib.training.config import PretrainConfig
from cdfsl_lib.training.loop import Selection, Training
from cdfsl_lib.training.memory import TRIAL_STEPS, within_memory
from cdfsl_lib.training.methods import build_method, build_optimizer, stage_identity
from cdfsl_lib.training.schedules import halving_on_plateau, tenfold_drops

COLLAPSED_SPREAD = 0.05
OVERSAMPLING = 2  # cached images keep up to twice the training size, so that crops have detail to show
HELD_OUT = {"source": 0.05, "target": 0.1}
STEPS_PER_TRIAL = 50


class CollapseWarning(UserWarning):
    """Training ended with nearly the same vector for every image."""


def pretrain(
    scheme: str,
    *,
    backbone: Backbone,
    source: ImageSet | None = None,
    target: ImageSet | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> Backbone:
    """A new backbone, trained from `backbone`. Call it twice for a two-stage scheme.

    "sl" learns the labels of `source`; "ssl" learns from `target` without its labels; "msl" does both, and "msl+"
    adds distillation. `settings` are the fields of `PretrainConfig`, such as method, epochs, image_size and seed.
    """
    config = PretrainConfig(scheme=scheme, **settings)
    stage = Stage(config, backbone, source, target, choose_hardware(device, precision))
    data = [images and images.identity for images in (source, target)]
    entry = store.Entry("backbones", stage_identity(config), backbone.identity, data, stage.hardware.identity)
    checkpoint = entry.path.with_suffix(".checkpoint")
    trained = Backbone.from_record(entry.get(lambda: stage.train(checkpoint).to_record()))
    checkpoint.unlink(missing_ok=True)
    if (history := trained.history[-1])["collapsed"]:
        warnings.warn(
            f"{stage.description} collapsed: the spread of its features fell to {history['spread'][-1]:.3f}. "
            "Lower learning_rate, or use a contrastive method such as simclr.",
            CollapseWarning,
            stacklevel=2,
        )
    return trained


class Stage:
    def __init__(
        self,
        config: PretrainConfig,
        backbone: Backbone,
        source: ImageSet | None,
        target: ImageSet | None,
        hardware: Hardware,
    ) -> None:
        self.config, self.backbone, self.hardware = config, backbone, hardware
        self.sets: dict[str, ImageSet] = {}
        for role, images, needed in [("source", source, config.uses_source), ("target", target, config.uses_target)]:
            if needed != (images is not None):
                fix = f"needs {role}=..." if needed else f"does not use a {role}. Remove it, or use the scheme 'msl'"
                raise InputError(f"The scheme {config.scheme!r} {fix}.")
            if images is not None:
                self.sets[role] = images
        self._check()
        self.description = config.describe(images.name for images in self.sets.values())

    def _check(self) -> None:
        check_inputs(self.backbone, **self.sets)
        self.backbone.check_image_size(self.config.image_size)
        fewest = self.config.fewest_images
        for role, images in self.sets.items():
            if len(images) < fewest:
                raise InputError(f"The {role} has {len(images)} images. Add images: training needs {fewest}.")
        if (source := self.sets.get("source")) and len(source.classes) < 2:
            raise InputError(f"{source.name} has one class. Supervised training needs a source with at least two.")
        if self.config.scheme == "msl+" and self.backbone.classes != self.sets["source"].classes:
            raise InputError(
                f"{self.config.method} needs a teacher that knows the source's classes. "
                'Pass the result of pretrain("sl", source=...) as backbone.'
            )

    def train(self, checkpoint: Path) -> Backbone:
        source_size, target_size = self.config.batch_sizes(*(len(self.sets.get(role, ())) for role in HELD_OUT))
        larger_source = self.config.source_batch_size and source_size > target_size
        setting = "source_batch_size" if larger_source else "batch_size"

        def trial(size: int) -> None:
            stage = copy.copy(self)
            stage.config = self.config.replace(**{setting: size})
            with self.hardware.training():
                stage._start(TRIAL_STEPS).run(stage._batches()[0], [lambda *_: 0.0], f"Trying {setting}={size}")

        return within_memory(lambda: self._train(checkpoint), trial, setting, max(source_size, target_size), least=2)

    def _train(self, checkpoint: Path) -> Backbone:
        batches, selection = self._batches()
        with self.hardware.training():
            rates = self.config.learning_rates
            rate = self._search(rates, batches, selection) if selection and len(rates) > 1 else rates[0]
            milestones = self.config.recipe.milestones if self.config.milestones is None else self.config.milestones
            schedule = tenfold_drops(rate, milestones, batches.n_steps, self.config.cycles)
            if self.config.recipe.halve_on_plateau and not milestones:
                schedule = halving_on_plateau(rate, batches.steps_per_epoch)
            training = self._start(batches.n_steps)
            training.run(batches, [schedule], self.description, checkpoint, selection)

        trained, curves = training.method.backbone, training.curves()
        trained.history.append(
            {
                "settings": self.config.model_dump(mode="json"),
                "learning_rate": rate,
                "steps": batches.n_steps,
                "epochs": batches.n_steps / batches.steps_per_epoch,
                **curves,
                "collapsed": curves["spread"][-1] < COLLAPSED_SPREAD,
            }
        )
        return trained

    def _batches(self) -> tuple[Batches, Selection | None]:
        training: dict[str, Part] = {}
        held_out: dict[str, Part] = {}
        for role, images in self.sets.items():
            pixels = Pixels(images, OVERSAMPLING * self.config.image_size).keep_on(self.hardware.device)
            order = np.random.default_rng(self.config.seed).permutation(len(images))
            n_held = max(2, int(HELD_OUT[role] * len(images))) if self.config.recipe.keeps_best else 0
            held_out[role], training[role] = (pixels, order[:n_held]), (pixels, order[n_held:])
        batches = Batches(self.config, training.get("source"), training.get("target"), self.hardware.device)
        if not self.config.recipe.keeps_best:
            return batches, None
        validation = Batches(self.config, held_out.get("source"), held_out.get("target"), self.hardware.device)

        def held_out_loss(method: Method) -> float:
            return float(torch.stack([method(batch)[0] for batch in validation(0, validation.steps_per_epoch)]).mean())

        return batches, Selection(held_out_loss, every=2 * batches.steps_per_epoch)

    def _search(self, rates: tuple[float, ...], batches: Batches, selection: Selection) -> float:
        """The rate whose short trial, of whole epochs, ends with the least held-out loss."""
        n_steps = min(batches.n_steps, math.ceil(STEPS_PER_TRIAL / batches.steps_per_epoch) * batches.steps_per_epoch)

        def final_loss(rate: float) -> float:
            trial, name = self._start(n_steps), f"{self.description}, trying the rate {rate}"
            with suppress(TrainingError):  # a rate that diverges keeps its infinite loss
                trial.run(batches, [lambda *_: rate], name, selection=Selection(selection.loss, n_steps))
            return trial.best_loss

        return min(rates, key=final_loss)

    def _start(self, n_steps: int) -> Training:
        self.hardware.seed(self.config.seed)
        backbone = self.backbone.copy_to(self.hardware.device, self.hardware.precision).requires_grad_(True)

        def target_features() -> torch.Tensor:
            return compute_features(backbone, self.sets["target"], self.config.image_size, self.hardware)

        classes = self.sets["source"].classes if "source" in self.sets else []
        method = build_method(self.config, backbone, classes, target_features).to(self.hardware.device)
        return Training(method, build_optimizer(self.config, method, fused=True), n_steps)
