"""Crop and resize a batch, with its own box for each image, as two matrix products."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cdfsl_lib.data.pixels import PixelBatch
from cdfsl_lib.data.transfer import upload


def bilinear_matrices(start: Tensor, length: Tensor, n_in: int, n_out: int) -> Tensor:
    """(images, n_out, n_in) weights that resize each image's span of one axis, antialiased as Pillow does it."""
    start, length = start[:, None, None], length[:, None, None]
    scale = length / n_out
    inputs = torch.arange(n_in, device=start.device) + 0.5
    outputs = start + scale * (torch.arange(n_out, device=start.device)[:, None] + 0.5)
    inside = (inputs > start.floor()) & (inputs < (start + length).ceil())
    weights = (inputs - outputs).abs_().div_(-scale.clamp(min=1)).add_(1).clamp_(min=0).mul_(inside.float())
    return weights.div_(weights.sum(dim=2, keepdim=True))


def resample(pixels: PixelBatch, boxes: NDArray[np.number], size: int, flip: Tensor | None = None) -> Tensor:
    """(images, size, 3, size) in 0..1. `boxes` holds top, left, height and width in the original's pixels."""
    n, height, _, width = pixels.values.shape
    # Multiplying first keeps the edge of a whole-image box exact, so no padding enters it.
    stored = boxes * np.tile(pixels.sizes, 2) / np.tile(pixels.original_sizes, 2)
    stored[:, 2:] = np.minimum(stored[:, 2:], pixels.sizes - stored[:, :2] - 1e-4)
    top, left, box_height, box_width = upload(stored, pixels.values.device, torch.float32).T
    rows = bilinear_matrices(top, box_height, height, size)
    columns = bilinear_matrices(left, box_width, width, size).div_(255)
    if flip is not None:
        columns = torch.where(flip[:, None, None], columns.flip(1), columns)
    narrowed = pixels.values.float().view(n, height * 3, width) @ columns.mT  # (images, height * 3, size)
    return (rows @ narrowed.view(n, height, 3 * size)).view(n, size, 3, size)


def resize(pixels: PixelBatch, size: int, zoom: float = 1.0) -> Tensor:
    """The image squashed to a square, (images, 3, size, size) in 0..1. A `zoom` above 1 keeps only its centre."""
    kept = size / int(size * zoom)
    boxes = np.concatenate([pixels.original_sizes * (1 - kept) / 2, pixels.original_sizes * kept], axis=1)
    return resample(pixels, boxes, size).transpose(1, 2)
