"""Episodic training: cached, resumable, and on the same loop as pre-training."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdfsl_lib import store
from cdfsl_lib.data.augment import augment
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.pixels import PixelBatch, Pixels
from cdfsl_lib.errors import InputError
from cdfsl_lib.evaluation import batch_for, check_inputs, map_images
from cdfsl_lib.hardware import Hardware, choose_hardware
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic import EpisodicMethod, Options
from cdfsl_lib.models.episodic.files import from_record, method_class, options_for, to_record
from cdfsl_lib.samplers import usable_classes
from cdfsl_lib.training.episodic.batches import Course, EpisodeBatches
from cdfsl_lib.training.episodic.selection import Validation
from cdfsl_lib.training.loop import Selection, Training
from cdfsl_lib.training.memory import TRIAL_STEPS, within_memory
from cdfsl_lib.training.methods import own_code
from cdfsl_lib.training.pretrain import COLLAPSED_SPREAD, OVERSAMPLING
from cdfsl_lib.training.schedules import halvings

CACHED_VIEWS = 4


def meta_train(
    method: str,
    *,
    backbone: Backbone,
    source: ImageSet,
    validation: ImageSet | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> EpisodicMethod:
    """A model trained on episodes of `source`, from a copy of `backbone`. `settings` are the method's `Options`.

    With `validation`, a set of other classes, the weights that score best there after the warm-up are kept.
    """
    options, hardware = options_for(method, settings), choose_hardware(device, precision)
    run = EpisodicRun(method, options, backbone, source, validation, hardware)
    data = [images and images.identity for images in (source, validation)]
    entry = store.Entry("models", run_identity(method, options), backbone.identity, data, hardware.identity)
    checkpoint = entry.path.with_suffix(".checkpoint")

    def trial(size: int) -> None:
        short = options.replace(episodes_per_step=size, episodes=TRIAL_STEPS * size, budget=None, warm_up=0)
        EpisodicRun(method, short, backbone, source, None, hardware).train(None)

    def train() -> EpisodicMethod:
        return within_memory(lambda: run.train(checkpoint), trial, "episodes_per_step", options.episodes_per_step, 1)

    record = entry.get(lambda: to_record(train()))
    checkpoint.unlink(missing_ok=True)
    return from_record(record)


def run_identity(method: str, options: Options) -> list[object]:
    return [method, options.model_dump(), own_code(method_class(method))]


def check_classes(options: Options, source: ImageSet, validation: ImageSet | None = None) -> None:
    for images, n_query in [(source, options.n_query), (validation, 1)]:
        try:
            if images is not None:
                usable_classes(images.labels, options.n_way, max(options.n_shots), n_query)
        except InputError as error:
            raise InputError(f"{images and images.name}, in episodic training: {error}") from None


class EpisodicRun:
    def __init__(
        self,
        method: str,
        options: Options,
        backbone: Backbone,
        source: ImageSet,
        validation: ImageSet | None,
        hardware: Hardware,
    ) -> None:
        check_inputs(backbone, source=source, **({} if validation is None else {"validation": validation}))
        backbone.check_image_size(options.image_size)
        backbone.stages()  # refuses a backbone that has none
        check_classes(options, source, validation)
        self.course, self.options, self.hardware = Course(method_class(method), options), options, hardware
        self.backbone, self.source, self.validation = backbone, source, validation
        self.description = f"{self.course.method.title or method} on {source.name}"

    def train(self, checkpoint: Path | None) -> EpisodicMethod:
        course, options = self.course, self.options
        pixels = Pixels(self.source, OVERSAMPLING * options.image_size).keep_on(self.hardware.device)
        with self.hardware.training():
            model = self.build()
            batches = EpisodeBatches(
                course, pixels, cache(lambda: self._cached_maps(model, pixels)), self.hardware.device
            )
            training = Training(model, build_optimizer(model), course.n_steps)
            rates = [
                halvings(options.trunk_rate, options.halvings, course.n_warm_up, course.n_steps),
                halvings(options.learning_rate, options.halvings, 0, course.n_steps),
            ]
            training.run(batches, rates, self.description, checkpoint, self._selection(training))
        curves, n_episodes = training.curves(), course.n_steps * options.episodes_per_step
        model.history = curves | {
            "collapsed": curves["spread"][-1] < COLLAPSED_SPREAD,
            "epochs": n_episodes * course.images_per_episode / len(self.source),
            "episodes": n_episodes,
            "warm_up": course.n_warm_up * options.episodes_per_step,
            "validation": training.notes,
        }
        return model

    def build(self) -> EpisodicMethod:
        self.hardware.seed(self.options.seed)
        backbone = self.backbone.copy_to(self.hardware.device, self.hardware.precision)
        backbone.requires_grad_(bool(self.options.trunk_rate))
        return self.course.method(backbone, self.options, len(self.source.classes)).to(self.hardware.device)

    def _selection(self, training: Training) -> Selection | None:
        if self.validation is None:
            return None
        validate = Validation(self.validation, self.options)

        def error(model: EpisodicMethod) -> float:
            training.notes.append({"episodes": training.step * self.options.episodes_per_step} | validate(model))
            # Weights from the warm-up have met none of a method's noise or pretext task, and are not that method.
            return 100 - training.notes[-1]["accuracy"] if training.step > self.course.n_warm_up else math.inf

        return Selection(error, -(-training.n_steps // self.options.validations), kept=lambda model: model)

    def _cached_maps(self, model: EpisodicMethod, pixels: Pixels) -> Tensor:
        """(views, images, ...): what the untouched trunk makes of a few fixed views. All methods share them."""
        options, hardware = self.options, self.hardware

        def compute() -> store.Record:
            frozen, random = self.backbone.copy_to(hardware.device, hardware.precision).eval(), np.random.default_rng(0)

            def maps(batch: PixelBatch) -> Tensor:
                full = frozen.maps(augment(batch, options.augmentation, options.image_size, random), model.depth)
                return full if model.reads_maps else full.mean(dim=(2, 3), keepdim=True)

            batch_size = batch_for(options.image_size, hardware.device)
            views = [map_images(maps, pixels, batch_size, hardware.device) for _ in range(CACHED_VIEWS)]
            return store.Record({"maps": torch.stack(views)})

        shape = options.augmentation, options.image_size, CACHED_VIEWS, model.depth, model.reads_maps
        entry = store.Entry("features", self.backbone.identity, self.source.identity, shape, hardware.identity)
        with torch.random.fork_rng(devices=[]):
            return entry.get(compute).tensors["maps"]


def build_optimizer(model: EpisodicMethod, fused: bool | None = True) -> torch.optim.Optimizer:
    """Adam, with the trunk and the method's own layers in a group each."""
    trunk = list(model.backbone.parameters())
    own = [weights for name, weights in model.named_parameters() if not name.startswith("backbone.")]
    return torch.optim.Adam([{"params": trunk}, {"params": own}], fused=fused)
