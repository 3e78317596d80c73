"""From images to features, and from features to few-shot accuracy."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from cdfsl_lib import store
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.pixels import PixelBatch, Pixels
from cdfsl_lib.data.resample import resize
from cdfsl_lib.errors import InputError, require_whole, unknown
from cdfsl_lib.hardware import Hardware, choose_hardware, reusing_memory
from cdfsl_lib.metrics import Score, as_features
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.heads import HEADS, Head
from cdfsl_lib.progress import track
from cdfsl_lib.samplers import Episodes

# On a CPU the activations should stay in the cache; a GPU wants enough work to fill it.
PIXELS_PER_BATCH = {"cpu": 16 * 224**2, "cuda": 256 * 224**2, "mps": 64 * 224**2}
VALUES_PER_FIT = 2**25
VALUES_PER_PREDICTION = 2**20


def check_inputs(backbone: object, **image_sets: object) -> None:
    if not isinstance(backbone, Backbone):
        raise InputError(f"backbone is a {type(backbone).__name__}. Pass the result of load_backbone(...).")
    for name, images in image_sets.items():
        if not isinstance(images, ImageSet):
            raise InputError(f"{name} is a {type(images).__name__}. Pass the result of load_dataset(...).")


def check_episodes(episodes: object) -> None:
    if not isinstance(episodes, Episodes):
        raise InputError(f"episodes is a {type(episodes).__name__}. Pass the result of sample_episodes(...).")


def embed(
    backbone: Backbone, images: ImageSet, image_size: int = 224, *, device: str = "auto", precision: str = "auto"
) -> Tensor:
    """(images, dim) features of the frozen backbone, with each image resized straight to a square. Cached."""
    check_inputs(backbone, images=images)
    backbone.check_image_size(image_size)
    image_size, hardware = int(image_size), choose_hardware(device, precision)
    entry = store.Entry("features", backbone.identity, images.identity, image_size, hardware.identity)
    record = entry.get(lambda: store.Record({"features": compute_features(backbone, images, image_size, hardware)}))
    return record.tensors["features"]


def compute_features(backbone: Backbone, images: ImageSet, image_size: int, hardware: Hardware) -> Tensor:
    network = backbone.copy_to(hardware.device, hardware.precision).eval()
    pixels, batch_size = Pixels(images, max_side=image_size), batch_for(image_size, hardware.device)
    return map_images(lambda batch: network(resize(batch, image_size)), pixels, batch_size, hardware.device)


def batch_for(image_size: int, device: torch.device) -> int:
    return min(512, max(1, PIXELS_PER_BATCH[device.type] // image_size**2))


@torch.no_grad()
def map_images(
    network: Callable[[PixelBatch], Tensor], pixels: Pixels, batch_size: int, device: torch.device
) -> Tensor:
    """What `network` makes of every image, on the CPU."""
    starts, outputs = range(0, len(pixels), batch_size), torch.empty(0)
    # An outer autocast block, even a disabled one, keeps the low-precision weights from batch to batch.
    with reusing_memory(), torch.autocast(device.type, enabled=False):
        for start in track(starts, f"Embedding {pixels.images.name}", len(starts), unit="batch"):
            output = network(pixels[range(start, min(start + batch_size, len(pixels)))].to(device))
            if not start:
                outputs = torch.empty(len(pixels), *output.shape[1:], dtype=output.dtype)
            outputs[start : start + batch_size] = output
    return outputs


def evaluate(features: ArrayLike, episodes: Episodes, head: str | Head = "linear", seed: int = 0) -> Score:
    """Fit `head` to each episode's support and score its queries, each on its own. `seed` starts the linear probe."""
    if not callable(head) and head not in HEADS:
        raise unknown("head", head, HEADS)
    check_episodes(episodes)
    require_whole(0, seed=seed)
    rows = as_features(features, episodes.n_images)
    _, n_way, n_shot = episodes.support.shape
    support, query = (indices.flatten(1).to(rows.device) for indices in (episodes.support, episodes.query))
    classes = torch.arange(n_way, device=rows.device)
    one_hot = F.one_hot(classes.repeat_interleave(n_shot)).float()
    truth = classes.repeat_interleave(episodes.query.shape[2])
    generator = torch.Generator().manual_seed(int(seed))

    fit, dim = head if callable(head) else HEADS[head], rows.shape[1]
    per_fit = max(1, VALUES_PER_FIT // (len(one_hot) * (dim + len(one_hot))))
    per_prediction = max(1, VALUES_PER_PREDICTION // (len(truth) * dim))
    correct = []
    for some_support, some_queries in zip(support.split(per_fit), query.split(per_fit), strict=True):
        classifier = fit(F.embedding(some_support, rows), one_hot, generator)
        parts = (tensor.split(per_prediction) for tensor in (some_queries, *classifier))
        for queries, weight, bias in zip(*parts, strict=True):
            logits = torch.baddbmm(bias, F.embedding(queries, rows), weight)  # (episodes, queries, way)
            correct.append((logits.argmax(dim=2) == truth).sum(dim=1))
    return score_of(torch.cat(correct), episodes)


def score_of(n_correct: Tensor, episodes: Episodes) -> Score:
    return Score(100 * n_correct.cpu().numpy().astype(np.float64) / episodes.query[0].numel(), episodes.identity)
