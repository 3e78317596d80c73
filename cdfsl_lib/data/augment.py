"""The papers' augmentations, for a whole batch at once, with a separate draw for each image.

Inside this module a batch is (images, height, 3, width), as `resample` returns it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from cdfsl_lib.data.pixels import PixelBatch
from cdfsl_lib.data.resample import resample, resize
from cdfsl_lib.data.transfer import upload

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
BLUR_RADIUS = 2  # a 5×5 kernel
VALUES_PER_CPU_CHUNK = 2**21  # small enough to stay in the processor's cache between operations


@dataclass(frozen=True)
class Augmentation:
    """Random resized crop and flip, then rotation, colour jitter, grayscale and blur, each with its probability."""

    min_area: float = 0.08
    jitter: float = 1.0
    grayscale: float = 0.0
    blur: float = 0.0
    max_hue_shift: float = 0.0
    shuffle_jitter: bool = True
    max_degrees: float = 0.0


AUGMENTATIONS: dict[str, Augmentation | None] = {
    "none": None,
    "base": Augmentation(),  # Oh et al., Appendix C.2
    "strong": Augmentation(grayscale=0.1, blur=0.3),
    "startup": Augmentation(shuffle_jitter=False),
    "distillation_weak": Augmentation(min_area=0.2, jitter=0.0),
    "distillation_strong": Augmentation(min_area=0.2, jitter=0.8, grayscale=0.2, blur=0.5, max_hue_shift=0.1),
    "t3s": Augmentation(min_area=0.8, jitter=0.0, max_degrees=15),
}


def augment(pixels: PixelBatch, name: str, size: int, random: np.random.Generator) -> Tensor:
    """One random view of each image: (images, 3, size, size) in 0..1."""
    if (policy := AUGMENTATIONS[name]) is None:
        return resize(pixels, size)
    n, device = len(pixels.sizes), pixels.values.device
    boxes = random_boxes(pixels.original_sizes, policy.min_area, random)
    flip = upload(random.random(n) < 0.5, device)
    order, factors = random_jitter(n, policy, random)
    gray = random.random(n) < policy.grayscale
    sigmas = np.where(random.random(n) < policy.blur, random.uniform(0.1, 2.0, n), 0)
    degrees = random.uniform(-policy.max_degrees, policy.max_degrees, n) if policy.max_degrees else None

    views = torch.empty(n, size, 3, size, device=device)
    step = max(1, VALUES_PER_CPU_CHUNK // (3 * size**2)) if device.type == "cpu" else n
    for part in (slice(start, start + step) for start in range(0, n, step)):
        some = PixelBatch(pixels.values[part], pixels.sizes[part], pixels.original_sizes[part])
        images = resample(some, boxes[part], size, flip[part])
        if degrees is not None:
            images = rotate(images, degrees[part])
        images = jitter(images, order[part], factors[part])
        change_some(images, gray[part], lambda chosen, _: luminance(chosen))
        change_some(images, sigmas[part], blur)
        views[part] = images
    return views.transpose(1, 2)


def change_some(images: Tensor, amounts: NDArray[Any], change: Callable[[Tensor, NDArray[Any]], Tensor]) -> None:
    """In place, for the images whose amount is not zero."""
    if len(chosen := np.flatnonzero(amounts)):
        indices = upload(chosen, images.device)
        images[indices] = change(images[indices], amounts[chosen])


def random_boxes(sizes: NDArray[np.int64], min_area: float, random: np.random.Generator) -> NDArray[np.float64]:
    """(images, 4) top, left, height, width: the first of ten draws that fits, else a central box."""
    n = len(sizes)
    area = sizes.prod(axis=1, keepdims=True) * random.uniform(min_area, 1, (n, 10))
    aspect = np.exp(random.uniform(np.log(3 / 4), np.log(4 / 3), (n, 10)))
    tries = np.sqrt(np.stack([area / aspect, area * aspect], axis=2)).round()  # (images, 10, 2)
    fits = ((tries > 0) & (tries <= sizes[:, None])).all(axis=2)
    found = fits.any(axis=1, keepdims=True)
    central = np.minimum(sizes, (sizes[:, ::-1] * 4 / 3).round())
    extent = np.where(found, tries[np.arange(n), fits.argmax(axis=1)], central)
    slack = sizes - extent
    corner = np.where(found, np.floor(random.random((n, 2)) * (slack + 1)), slack // 2)
    return np.concatenate([corner, extent], axis=1)


def random_jitter(
    n: int, policy: Augmentation, random: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Which operation each image gets at each turn, and by what factor: both (images, turns). 1 changes nothing."""
    n_turns = 0 if not policy.jitter else 4 if policy.max_hue_shift else 3
    order = np.tile(np.arange(n_turns), (n, 1))
    if policy.shuffle_jitter:
        order = random.permuted(order, axis=1)
    reach = np.where(order == HUE, policy.max_hue_shift, 0.4) * (random.random((n, 1)) < policy.jitter)
    return order, 1 + reach * random.uniform(-1, 1, order.shape)


def rotate(images: Tensor, degrees: NDArray[np.float64]) -> Tensor:
    """Anticlockwise about the centre. The corners are filled by reflection, so that they do not betray the angle."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turns = upload(np.stack([cos, -sin, sin, cos], axis=1), images.device, torch.float32).view(-1, 2, 2)
    n, size = images.shape[:2]
    axis = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    grid = (torch.cartesian_prod(axis, axis).flip(1) @ turns.mT).view(n, size, size, 2)
    return F.grid_sample(images.transpose(1, 2), grid, padding_mode="reflection", align_corners=False).transpose(1, 2)


def luminance(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=2)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def jitter(images: Tensor, order: NDArray[np.int64], factors: NDArray[np.float64]) -> Tensor:
    """In place. Brightness, contrast and saturation are one blend: with black, the mean gray or the pixel's gray."""
    for operation, factor in zip(order.T, factors.T, strict=True):
        kept = np.where(operation == HUE, 1, factor)
        shares = np.stack([kept, (1 - kept) * (operation == CONTRAST), (1 - kept) * (operation == SATURATION)])
        own, of_mean, of_gray = upload(shares, images.device, torch.float32).view(3, -1, 1, 1, 1)
        gray = luminance(images)
        other = torch.addcmul(of_mean * gray.mean(dim=(1, 2, 3), keepdim=True), gray, of_gray)
        torch.addcmul(other, images, own, out=images).clamp_(0, 1)
        change_some(images, (operation == HUE) * (factor - 1), shift_hue)
    return images


def shift_hue(images: Tensor, turns: NDArray[np.float64]) -> Tensor:
    """Rotate each image's HSV hue by its share of the colour circle."""
    red, green, blue = images.split(1, dim=2)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    sector = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = torch.where(value == red, green - blue, sector) / chroma.clamp(min=1e-8)  # in sixths of the circle
    # Each channel is full within one sixth of its own hue (0, 2 or 4) and empty beyond two.
    offsets = upload(6 * turns[:, None] - [0, 2, 4], images.device, torch.float32)
    away = hue + offsets[:, None, :, None]
    away.sub_((away / 6).round_(), alpha=6).abs_()
    return torch.addcmul(value, chroma, away.sub_(1).clamp_(0, 1), value=-1)


def blur(images: Tensor, sigmas: NDArray[np.float64]) -> Tensor:
    """A separable Gaussian with reflected edges."""
    kernels = np.exp(-0.5 * (np.arange(-BLUR_RADIUS, BLUR_RADIUS + 1)[:, None] / sigmas) ** 2)
    taps = upload(kernels / kernels.sum(axis=0), images.device, torch.float32)[..., None, None, None]
    for axis in (1, 3):
        size = images.shape[axis]
        before = images.narrow(axis, 1, BLUR_RADIUS).flip(axis)
        after = images.narrow(axis, size - 1 - BLUR_RADIUS, BLUR_RADIUS).flip(axis)
        padded = torch.cat([before, images, after], dim=axis)
        images = padded.narrow(axis, 0, size) * taps[0]
        for offset in range(1, len(taps)):
            images.addcmul_(padded.narrow(axis, offset, size), taps[offset])
    return images
