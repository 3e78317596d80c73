"""T3S's class-level permutation: the same support, with its classes and each class's images in another order."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Permutation:
    places: Tensor | None  # (episodes, way × shot): which image comes at each place. None leaves the order as it is

    @classmethod
    def like(cls, support: Tensor, random: bool = True) -> Self:
        """One for each episode of `support`, (episodes, way, shot, ...). A class's images stay together."""
        if not random:
            return cls(None)
        n_episodes, n_way, n_shot = support.shape[:3]
        classes = torch.rand(n_episodes, n_way, 1, device=support.device).argsort(dim=1)
        shots = torch.rand(n_episodes, n_way, n_shot, device=support.device).argsort(dim=2)
        return cls((n_shot * classes + shots).flatten(1))

    def apply(self, support: Tensor) -> Tensor:
        return support if self.places is None else _reorder(support, self.places)

    def undo(self, support: Tensor) -> Tensor:
        return support if self.places is None else _reorder(support, self.places.argsort(dim=1))


def _reorder(support: Tensor, places: Tensor) -> Tensor:
    episodes = torch.arange(len(support), device=support.device)[:, None]
    return support.flatten(1, 2)[episodes, places].unflatten(1, support.shape[1:3])
