"""Testing an episodic model: each image goes through the trunk once, and many episodes are scored together."""

import copy

import torch
from torch import Tensor

from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.pixels import PixelBatch, Pixels
from cdfsl_lib.data.resample import resize
from cdfsl_lib.errors import InputError
from cdfsl_lib.evaluation import batch_for, check_episodes, check_inputs, map_images, score_of
from cdfsl_lib.hardware import choose_hardware, reusing_memory
from cdfsl_lib.metrics import Score
from cdfsl_lib.models.episodic import EpisodicMethod, Task
from cdfsl_lib.progress import track
from cdfsl_lib.samplers import Episodes

ZOOM = 1.15  # Chen et al. 2019 enlarge by this much, and crop the centre
VALUES_AT_ONCE = 2**24
GPU_FACTOR = 8


def encode(
    model: EpisodicMethod, images: ImageSet, *, device: str = "auto", precision: str = "auto"
) -> "EncodedImages":
    """`images` as the model sees them. Its `score` then takes episodes of any way and shot."""
    if not isinstance(model, EpisodicMethod):
        raise InputError(f"model is a {type(model).__name__}. Pass the result of meta_train(...) or load_model(...).")
    check_inputs(model.backbone, images=images)
    hardware, placed = choose_hardware(device, precision), copy.deepcopy(model)
    placed.backbone.place(hardware.device, hardware.precision)
    return EncodedImages(placed.to(hardware.device).eval(), images)


class EncodedImages:
    def __init__(self, model: EpisodicMethod, images: ImageSet) -> None:
        self.model, self.device, size = model, model.backbone.mean.device, model.options.image_size

        def codes(batch: PixelBatch) -> Tensor:
            return model.encode(model.trunk(resize(batch, size, ZOOM)))

        self.codes = map_images(codes, Pixels(images, max_side=2 * size), batch_for(size, self.device), self.device)

    @torch.no_grad()
    def task(self, episodes: Episodes, which: slice = slice(None)) -> Task:
        """Some of the episodes, in the space that the model adapts to each."""
        support, query = self.codes[episodes.support[which]], self.codes[episodes.query[which].flatten(1)]
        return self.model.adapt(support.to(self.device), query.to(self.device))

    @torch.no_grad()
    def score(self, episodes: Episodes) -> Score:
        self._check(episodes)
        model, (_, n_way, n_query) = self.model, episodes.query.shape
        values = self.codes[0].numel() * (episodes.support[0].numel() + episodes.query[0].numel())
        factor = 1 if self.device.type == "cpu" else GPU_FACTOR
        at_once = factor * min(model.episodes_at_once, VALUES_AT_ONCE // values)
        at_once = 1 if model.transductive else max(1, at_once)  # statistics must not mix episodes
        truth = torch.arange(n_way, device=self.device).repeat_interleave(n_query)
        starts = range(0, len(episodes), at_once)
        correct: list[Tensor] = []
        # The outer block keeps low-precision weights between batches; the seed is for models that draw noise.
        with reusing_memory(), torch.autocast(self.device.type, enabled=False), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            for start in track(starts, f"Testing {model.title}", len(starts), unit="batch"):
                logits = model.classify(self.task(episodes, slice(start, start + at_once)))
                correct.append((logits.argmax(dim=2) == truth).sum(dim=1))
        return score_of(torch.cat(correct), episodes)

    def _check(self, episodes: Episodes) -> None:
        check_episodes(episodes)
        if episodes.n_images != len(self.codes):
            raise InputError(
                f"The episodes are drawn from {episodes.n_images} images, but {len(self.codes)} were encoded. "
                "Sample them from the labels of the same set."
            )
        if self.model.fixed_way and (n_way := episodes.support.shape[1]) > self.model.options.n_way:
            raise InputError(
                f"This {self.model.title} has room for {self.model.options.n_way} classes. Train it with n_way={n_way}."
            )
