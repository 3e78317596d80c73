"""FEAT (Ye et al. 2020): one layer of self-attention moves the prototypes apart; the queries stay where they are.

Departures: the temperatures are learned from their published values, and the settings are those for five shots.
"""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from cdfsl_lib.losses import squared_distances
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task, episode_cross_entropy
from cdfsl_lib.models.episodic.options import Options
from cdfsl_lib.models.episodic.parts import LearnedScale

CONTRAST_WEIGHT = 0.1


class FEATOptions(Options):
    trunk_rate: NonNegativeFloat = 1e-4  # a tenth of the attention's
    episodes: PositiveInt = 20_000


class FEAT(EpisodicMethod):
    title, Options, episodes_at_once = "FEAT", FEATOptions, 100

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.project = nn.Linear(self.dim, 3 * self.dim, bias=False)
        self.output = nn.Sequential(nn.Linear(self.dim, self.dim), nn.Dropout(0.5))
        self.norm = nn.LayerNorm(self.dim)
        self.scale, self.contrast_scale = LearnedScale(1 / 64), LearnedScale(1 / 32)

    def attend(self, items: Tensor) -> Tensor:
        """Sets (..., items, dim) to sets of the same shape, whatever their order."""
        q, k, v = self.project(items).chunk(3, dim=-1)
        return self.norm(items + self.output(F.scaled_dot_product_attention(q, k, v, dropout_p=0.1 * self.training)))

    def classify(self, task: Task) -> Tensor:
        return self.scale(-squared_distances(task.query, self.attend(task.prototypes)))

    def task_loss(self, task: Task, batch: EpisodeBatch) -> Tensor:
        members = torch.cat([task.support, task.query.unflatten(1, (task.n_way, -1))], dim=2)
        everything = Task(self.attend(members), members.flatten(1, 2))
        logits = self.contrast_scale(-squared_distances(everything.query, everything.prototypes))
        return super().task_loss(task, batch) + CONTRAST_WEIGHT * episode_cross_entropy(logits, everything.query_labels)
