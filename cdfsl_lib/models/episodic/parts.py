"""Small layers that several methods share."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SCALE_PACE = 10  # Adam moves a weight by its rate at most, which would take thousands of steps to halve a scale


class LearnedScale(nn.Module):
    """Multiplies logits. It starts at a paper's constant, which suits that paper's features and not the trunk's."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self.start, self.exponent = start, nn.Parameter(torch.zeros(()))

    def forward(self, logits: Tensor) -> Tensor:
        return logits * (self.start * (SCALE_PACE * self.exponent).exp())


def mlp(*widths: int, bias: bool = True, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers with ReLUs between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.ReLU(), nn.Dropout(dropout), nn.Linear(*pair, bias))]
    return nn.Sequential(*layers[2:])


def sample(distribution: Tensor, usual_spread: float, noisy: bool) -> tuple[Tensor, Tensor, Tensor]:
    """From Gaussians held as [mean, log spread] on the last axis: a draw (or the mean), the mean and the spread."""
    mean, s = distribution.chunk(2, dim=-1)
    spread = usual_spread * s.clamp(max=5).exp()
    return mean + spread * torch.randn_like(mean) if noisy else mean, mean, spread


class Standardise(nn.Module):
    """Centres frozen features on the source's running mean and gives them one length, whatever the trunk."""

    def __init__(self, dim: int, length: float) -> None:
        super().__init__()
        self.centre, self.length = nn.BatchNorm1d(dim, affine=False), length

    def forward(self, features: Tensor) -> Tensor:
        return self.length * F.normalize(self.centre(features), dim=1)


def quarter_turns(images: Tensor) -> tuple[Tensor, Tensor]:
    """All four rotations of the images, one after the other, and the number of turns of each."""
    turns = torch.arange(4, device=images.device).repeat_interleave(len(images))
    return torch.cat([images.rot90(count, dims=(2, 3)) for count in range(4)]), turns
