"""Prototypical networks (Snell et al. 2017): the nearest class mean.

Departure: the logits have a learned scale, since the trunk was not trained for squared distances. It changes no answer.
"""

from typing import Any

from torch import Tensor

from cdfsl_lib.losses import squared_distances
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodicMethod, Task
from cdfsl_lib.models.episodic.parts import LearnedScale


class ProtoNet(EpisodicMethod):
    title, episodes_at_once = "ProtoNet", 100

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.scale = LearnedScale(1 / 8)

    def classify(self, task: Task) -> Tensor:
        return self.scale(-squared_distances(task.query, task.prototypes))
