"""The frozen features that our recipe starts from: a last and a middle layer of each public backbone."""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from cdfsl_lib import store
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.pixels import PixelBatch, Pixels
from cdfsl_lib.evaluation import map_images
from cdfsl_lib.hardware import Hardware
from cdfsl_lib.models.backbones import Backbone, load_backbone
from cdfsl_lib.models.integers import use_integers
from cdfsl_lib.models.ours.recipe import Extractor, Recipe

# Every batch is filled up to this size. Another size would round differently, and so depend on the other images.
BATCH_SIZE = {"cpu": 16, "cuda": 128, "mps": 64}


@cache
def frozen_backbone(extractor: Extractor, hardware: Hardware) -> Backbone:
    backbone = load_backbone(extractor.backbone, pretrained=True).requires_grad_(False)
    if hasattr(backbone.network, "set_input_size"):  # a transformer would resize its positions in every pass
        backbone.network.set_input_size(img_size=(extractor.image_size,) * 2)
        # Only the class token of the last block is read, so its MLP can skip the patches.
        backbone.network.blocks[-1].norm2.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])
    backbone.place(hardware.device, hardware.precision).network.to(hardware.precision)
    if hardware.integers:
        use_integers(backbone.network)
    return backbone


def two_layers(network: Any, inputs: Tensor, extractor: Extractor) -> Tensor:
    options = {"indices": [extractor.middle, -1], "intermediates_only": True}
    if not hasattr(network, "cls_token"):
        middle, last = (maps.float().mean(dim=(2, 3)) for maps in network.forward_intermediates(inputs, **options))
        return torch.cat([last, middle], dim=1)
    (patches, token), (_, last) = network.forward_intermediates(
        inputs, return_prefix_tokens=True, norm=True, output_fmt="NLC", **options
    )
    return torch.cat([last[:, 0].float(), token[:, 0].float() if extractor.class_token else patches.float().mean(1)], 1)


def margins(batch: PixelBatch, most_trimmed: float) -> NDArray[np.int64]:
    """(images, 2): the rows and columns to drop at each edge. A squashed bird looks like another species."""
    excess = 1 - batch.original_sizes.min(axis=1, keepdims=True) / batch.original_sizes
    return np.round(batch.sizes * np.minimum(excess, most_trimmed) / 2).astype(np.int64)


def compute_layers(extractor: Extractor, pixels: Pixels, hardware: Hardware) -> Tensor:
    """(images, width of the last layer + width of the middle one)"""
    backbone = frozen_backbone(extractor, hardware)
    size, batch_size = extractor.image_size, BATCH_SIZE[hardware.device.type]

    def layers(batch: PixelBatch) -> Tensor:
        squares = torch.zeros(batch_size, 3, size, size, device=hardware.device)
        starts = margins(batch, extractor.most_trimmed)
        boxes = zip(squares, batch.values, starts, batch.sizes - starts, strict=False)
        for square, values, (top, left), (bottom, right) in boxes:
            image = values[None, top:bottom, :, left:right].transpose(1, 2).float()
            square[:] = F.interpolate(image, (size, size), mode="bilinear", antialias=True)[0] / 255
        return two_layers(backbone.network, backbone.normalise(squares), extractor)[: len(batch.values)]

    return map_images(layers, pixels, batch_size, hardware.device)


def cached_layers(extractor: Extractor, images: ImageSet, side: int, hardware: Hardware) -> Tensor:
    def compute() -> store.Record:
        return store.Record({"features": compute_layers(extractor, Pixels(images, side), hardware)})

    network = extractor.backbone, extractor.middle, extractor.class_token
    view = side, extractor.image_size, extractor.most_trimmed
    entry = store.Entry("features", network, view, images.identity, hardware.identity, hardware.integers)
    return entry.get(compute).tensors["features"]


def extract(recipe: Recipe, images: ImageSet | Pixels, hardware: Hardware) -> Tensor:
    """(images, the recipe's widths side by side). Those of an `ImageSet` are cached."""
    if not len(images):
        return torch.empty(0, sum(recipe.widths))
    parts = []
    for extractor in recipe.networks:
        if isinstance(images, Pixels):
            layers = compute_layers(extractor, images, hardware)
        else:
            layers = cached_layers(extractor, images, recipe.decoded_side, hardware)
        parts.append(layers if recipe.middle_layers else layers[:, : extractor.widths[0]])
    return torch.cat(parts, dim=1)
