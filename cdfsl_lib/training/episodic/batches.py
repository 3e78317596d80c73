"""Episodes as a pure function of the seed and the step, and how many steps of which kind a run takes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import mean
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from cdfsl_lib.data.augment import augment
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.data.transfer import upload
from cdfsl_lib.models.episodic import EpisodeBatch, EpisodicMethod, Options
from cdfsl_lib.samplers import draw_images, usable_classes


@dataclass(frozen=True)
class Course:
    """The steps of a run: first a warm-up on cached maps, then plain batches, then episodes."""

    method: type[EpisodicMethod]
    options: Options

    @property
    def n_warm_up(self) -> int:
        return self.options.warm_up // self.options.episodes_per_step * self.method.warms_up

    @property
    def images_per_episode(self) -> float:
        return self.options.n_way * (mean(self.options.n_shots) + self.options.n_query)

    @property
    def passes_per_step(self) -> float:
        """Of images through the trunk, on average."""
        share = self.method.plain_share
        n_views = share * self.method.plain_views + (1 - share) * self.options.n_views
        return self.options.episodes_per_step * self.images_per_episode * n_views * self.method.passes_per_image

    @property
    def n_main(self) -> int:
        budget, episodes = self.options.budget, self.options.episodes
        return max(1, round(budget / self.passes_per_step) if budget else episodes // self.options.episodes_per_step)

    @property
    def n_steps(self) -> int:
        return self.n_warm_up + self.n_main

    @property
    def n_cached(self) -> int:
        """A frozen trunk need not run at all, unless the method's loss is about the images themselves."""
        return self.n_warm_up if self.options.trunk_rate or self.method.needs_images else self.n_steps

    def kind(self, step: int) -> Literal["cached", "plain", "episodes"]:
        if step < self.n_cached:
            return "cached"
        return "plain" if step - self.n_warm_up < self.method.plain_share * self.n_main else "episodes"


class EpisodeBatches:
    def __init__(self, course: Course, pixels: Pixels, cached_maps: Callable[[], Tensor], device: torch.device) -> None:
        """`cached_maps` gives (views, images, ...), and is called only if a step needs them."""
        self.course, self.pixels, self.cached_maps, self.device = course, pixels, cached_maps, device
        options, self.labels = course.options, torch.tensor(pixels.images.labels.tolist())
        self.members, _ = usable_classes(pixels.images.labels, options.n_way, max(options.n_shots), options.n_query)

    def __call__(self, start: int, stop: int) -> Iterator[EpisodeBatch]:
        return map(self._batch, range(start, stop))

    def _batch(self, step: int) -> EpisodeBatch:
        course, options, kind = self.course, self.course.options, self.course.kind(step)
        random, n_shot = np.random.default_rng([options.seed, step]), options.n_shots[step % len(options.n_shots)]
        shape = options.episodes_per_step, options.n_way, n_shot + options.n_query
        if kind == "plain":
            indices = random.choice(len(self.labels), shape, replace=math.prod(shape) > len(self.labels))
        else:
            indices = draw_images(self.members, shape, int(random.integers(2**32 - 1)))
        n_views = course.method.plain_views if kind == "plain" else options.n_views

        if kind == "cached":
            maps = self.cached_maps()
            views = random.integers(len(maps), size=shape) + np.arange(n_views).reshape(-1, 1, 1, 1)
            inputs = upload(maps[torch.from_numpy(views % len(maps)), torch.from_numpy(indices)], self.device)
        else:
            pixels = self.pixels[np.tile(indices.ravel(), n_views)].to(self.device)
            inputs = augment(pixels, options.augmentation, options.image_size, random).unflatten(0, (n_views, *shape))
        progress = max(0, step - course.n_warm_up) / max(1, course.n_main - 1)
        return EpisodeBatch(inputs, upload(self.labels[indices], self.device), n_shot, kind, progress)
