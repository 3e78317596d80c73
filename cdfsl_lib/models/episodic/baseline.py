"""Baseline and Baseline++ (Chen et al. 2019): ordinary classification, then a new head for each episode."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cdfsl_lib.losses import cosines
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task, pool
from cdfsl_lib.models.heads import COSINE_SCALE, Head, cosine_probe, linear_probe


class Baseline(EpisodicMethod):
    title, warms_up, plain_share, episodes_at_once = "Baseline", False, 1.0, 1000

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.classifier = self.source_classifier()

    def source_logits(self, features: Tensor) -> Tensor:
        return self.classifier(features)

    def forward(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        features = pool(self.maps(batch))
        return F.cross_entropy(self.source_logits(features), batch.flat_labels), features

    def classify(self, task: Task) -> Tensor:
        return probe_logits(linear_probe, task)


class BaselinePlusPlus(Baseline):
    """Features have unit length, and each class has a direction and a learned length."""

    title = "Baseline++"

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        # A trunk's logits are about this large, so that training goes on from where the trunk's stopped.
        self.lengths = nn.Parameter(torch.full((n_classes,), 10.0))

    def source_logits(self, features: Tensor) -> Tensor:
        return COSINE_SCALE * self.lengths * cosines(features, self.classifier.weight)

    def classify(self, task: Task) -> Tensor:
        return probe_logits(cosine_probe, Task(F.normalize(task.support, dim=3), F.normalize(task.query, dim=2)))


def probe_logits(head: Head, task: Task) -> Tensor:
    one_hot = F.one_hot(task.support_labels).float()
    weight, bias = head(task.support.flatten(1, 2), one_hot, torch.Generator().manual_seed(0))
    return torch.baddbmm(bias, task.query, weight)
