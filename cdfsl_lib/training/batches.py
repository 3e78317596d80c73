"""Training batches as a pure function of the seed and the step, so that a resumed run sees what it would have seen."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray

from cdfsl_lib.data.augment import augment
from cdfsl_lib.data.pixels import PixelBatch, Pixels
from cdfsl_lib.data.transfer import upload
from cdfsl_lib.models.pretraining import Batch
from cdfsl_lib.training.config import PretrainConfig

SOURCE, TARGET, AUGMENTATION = range(3)  # independent random streams

Drawn = tuple[NDArray[np.int64], PixelBatch] | None


class Shuffled:
    """Whole batches from some of a set's images, in a new order for every pass."""

    def __init__(self, pixels: Pixels, members: NDArray[np.int64], batch_size: int, seed: tuple[int, int]) -> None:
        self.pixels, self.members, self.batch_size, self.seed = pixels, members, batch_size, seed
        self._epoch, self._order = -1, members

    def draw(self, step: int, device: torch.device) -> Drawn:
        epoch, position = divmod(step, len(self.members) // self.batch_size)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([*self.seed, epoch]).permutation(self.members)
        indices = self._order[position * self.batch_size : (position + 1) * self.batch_size]
        return indices, self.pixels[indices].to(device)


Part = tuple[Pixels, NDArray[np.int64]]  # a set, and which of its images to use


class Batches:
    def __init__(self, config: PretrainConfig, source: Part | None, target: Part | None, device: torch.device) -> None:
        self.config, self.device = config, device
        counts = [len(part[1]) if part else 0 for part in (source, target)]
        source_size, target_size = config.batch_sizes(*counts)
        self.source = Shuffled(*source, source_size, (config.seed, SOURCE)) if source else None
        self.target = Shuffled(*target, target_size, (config.seed, TARGET)) if target else None
        self.n_steps, self.steps_per_epoch = config.n_steps(*counts), config.steps_per_epoch(*counts)

    def __call__(self, start: int, stop: int) -> Iterator[Batch]:
        """The batches of these steps. The next one's pixels are read while the current one trains."""
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._draw, start)
            for step in range(start, stop):
                drawn, ahead = ahead.result(), reader.submit(self._draw, step + 1)
                yield self._augment(step, *drawn)

    def _draw(self, step: int) -> tuple[Drawn, Drawn]:
        source, target = (part.draw(step, self.device) if part else None for part in (self.source, self.target))
        return source, target

    def _augment(self, step: int, source: Drawn, target: Drawn) -> Batch:
        size, random = self.config.image_size, np.random.default_rng([self.config.seed, AUGMENTATION, step])
        for_source, *for_views = self.config.augmentations
        views: tuple[torch.Tensor, ...] = ()
        images = labels = indices = torch.empty(0)
        if target:
            indices, pixels = upload(target[0], self.device), target[1]
            views = tuple(augment(pixels, name, size, random) for name in for_views)
        if source and self.source:
            labels = upload(np.asarray(self.source.pixels.images.labels)[source[0]], self.device)
            images = augment(source[1], for_source, size, random)
        return Batch(views, indices, images, labels, progress=step / max(1, self.n_steps - 1))
