"""Convolutions that give the same result with less work on the tiny maps of small images."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MAX_SIDE_FOR_PATCHES = 16
MAX_SLOW_SIDE = 3  # up to here, oneDNN's bf16 convolution trains at half the speed of its matrix product


class TrimmedConv2d(nn.Conv2d):
    """A padded 3×3 convolution, as a matrix product where its output is tiny."""

    def forward(self, input: Tensor) -> Tensor:
        height, width = input.shape[-2:]
        side = -(-max(height, width) // self.stride[0])
        if side == 1:  # most of the kernel multiplies zeros
            taps = self.weight[:, :, 1 : 1 + height, 1 : 1 + width]
            return F.linear(input.flatten(1), taps.flatten(1), self.bias)[..., None, None]
        if side <= MAX_SLOW_SIDE and self.training and input.is_cpu and input.dtype == torch.bfloat16:
            return F.linear(*patches_and_filters(self, input), self.bias).permute(0, 3, 1, 2)
        return super().forward(input)


def patches(maps: Tensor, kernel: int, stride: int = 1) -> Tensor:
    """What a padded kernel sees at each place. (..., height, width, channels) to (..., kernel × kernel × channels)."""
    if kernel == 1:
        return maps[..., ::stride, ::stride, :]
    (height, width), padded, shifts = maps.shape[-3:-1], F.pad(maps, (0, 0) + (kernel // 2,) * 4), range(kernel)
    return torch.cat(
        [padded[..., y : y + height : stride, x : x + width : stride, :] for y in shifts for x in shifts], -1
    )


def patches_and_filters(layer: nn.Conv2d, input: Tensor) -> tuple[Tensor, Tensor]:
    """The two factors of a convolution: (images, height, width, taps) and (filters, taps)."""
    rows = patches(input.permute(0, 2, 3, 1), layer.kernel_size[0], layer.stride[0])
    return rows, layer.weight.permute(0, 2, 3, 1).flatten(1)


class PatchConv2d(nn.Conv2d):
    """A matrix product. With weights for each episode, vmap batches that well and a convolution badly."""

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[-1] > MAX_SIDE_FOR_PATCHES:
            return super().forward(input)
        rows, filters = patches_and_filters(self, input)
        return (filters @ rows.flatten(0, 2).T).T.unflatten(0, rows.shape[:3]).permute(0, 3, 1, 2)


def multiply_patches(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.bias is None:
            same_size = (layer.kernel_size[0] // 2,) * 2
            if (layer.padding, layer.dilation) == (same_size, (1, 1)):
                layer.__class__ = PatchConv2d


def skip_padding_taps(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.stride in ((1, 1), (2, 2)):
            shape = (layer.kernel_size, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
            if shape == ((3, 3), (1, 1), (1, 1), 1, "zeros"):
                layer.__class__ = TrimmedConv2d
