"""Rotation and Jigsaw: a ProtoNet that also solves a puzzle about each image, at equal weight (Su et al. 2020).

T3S does not say whose versions it ran. Departures: running statistics; the jigsaw is cut from the episode's own view.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, pool
from cdfsl_lib.models.episodic.parts import mlp, quarter_turns
from cdfsl_lib.models.episodic.protonet import ProtoNet

N_ORDERS, PATCH_SHARE, GRAY_PROBABILITY = 35, 0.75, 0.3


class WithPuzzle(ProtoNet):
    needs_images = True

    def puzzle(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the answers."""
        raise NotImplementedError

    def forward(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        if batch.kind == "cached":
            return super().forward(batch)
        # The puzzle comes first, so that whole images update the statistics last.
        puzzle_loss = F.cross_entropy(*self.puzzle(batch.flat))
        loss, vectors = super().forward(batch)
        return (loss + puzzle_loss) / 2, vectors


class Rotation(WithPuzzle):
    title, passes_per_image = "Rotation", 5

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.head = mlp(self.dim, 512, 128, 4, dropout=0.5)

    def puzzle(self, images: Tensor) -> tuple[Tensor, Tensor]:
        turned, turns = quarter_turns(images)
        return self.head(pool(self.trunk(turned))), turns


@cache
def jigsaw_orders() -> Tensor:
    """(N_ORDERS, 9): each next order is the candidate that differs in the most places from its nearest predecessor."""
    candidates = np.random.default_rng(0).permuted(np.tile(np.arange(9), (5000, 1)), axis=1)
    chosen = [np.arange(9)]
    while len(chosen) < N_ORDERS:
        chosen.append(candidates[(candidates[:, None] != np.array(chosen)).sum(axis=2).min(axis=1).argmax()])
    return torch.from_numpy(np.array(chosen))


def jigsaw_patches(images: Tensor) -> Tensor:
    """(images, 9, 3, side, side): a random patch of each cell, standardised alone so that colour gives no hint."""
    n, cell, device = len(images), images.shape[2] // 3, images.device
    side = max(2, int(PATCH_SHARE * cell))
    gray = torch.rand(n, 1, 1, 1, device=device) < GRAY_PROBABILITY
    windows = torch.where(gray, images.mean(dim=1, keepdim=True), images).unfold(2, side, 1).unfold(3, side, 1)
    corners = cell * torch.cartesian_prod(*torch.arange(3, device=device).expand(2, 3))
    top, left = (corners + torch.randint(cell - side + 1, (n, 9, 2), device=device)).unbind(dim=2)
    return F.layer_norm(windows[torch.arange(n, device=device)[:, None], :, top, left], (side, side))


class Jigsaw(WithPuzzle):
    title, passes_per_image = "Jigsaw", 1 + PATCH_SHARE**2

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.per_patch = nn.Sequential(nn.Linear(self.dim, self.dim), nn.ReLU(), nn.Dropout(0.5))
        self.head = mlp(9 * self.dim, 8 * self.dim, N_ORDERS, dropout=0.5)

    def puzzle(self, images: Tensor) -> tuple[Tensor, Tensor]:
        answers = torch.randint(N_ORDERS, (len(images),), device=images.device)
        rows = torch.arange(len(images), device=images.device)[:, None]
        patches = jigsaw_patches(images)[rows, jigsaw_orders().to(images.device)[answers]].flatten(0, 1)
        features = pool(self.trunk(self.backbone.mean + self.backbone.std * patches))  # the trunk undoes this
        with self.backbone.autocast():
            return self.head(self.per_patch(features).view(len(images), -1)).float(), answers
