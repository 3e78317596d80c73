"""Relation networks (Sung et al. 2018), with the cross-entropy of Tseng et al. 2020: a small CNN scores each pair.

Departures: running statistics unless `batch_statistics` is set; pooling that rounds up, for maps of any size.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import replace_all_batch_norm_modules_

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodicMethod, Task
from cdfsl_lib.models.episodic.options import NormalisedOptions
from cdfsl_lib.models.layers import TrimmedConv2d


class RelationNet(EpisodicMethod):
    title, Options, reads_maps, episodes_at_once = "RelationNet", NormalisedOptions, True, 4

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        dim = self.dim
        # A convolution of [class map, query map] is the sum of one of each, and each image needs those only once.
        self.both_halves = TrimmedConv2d(dim, 2 * dim, 3, padding=1, bias=False)
        self.relation = nn.Sequential(
            *(nn.BatchNorm2d(dim), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()),
            *(TrimmedConv2d(dim, dim, 3, padding=1), nn.BatchNorm2d(dim), nn.AdaptiveMaxPool2d(1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(dim, 8), nn.ReLU(), nn.Linear(8, 1)),
        )
        if options.batch_statistics:
            replace_all_batch_norm_modules_(self.relation)

    def encode(self, maps: Tensor) -> Tensor:
        with self.backbone.autocast():
            return self.both_halves(maps).permute(0, 2, 3, 1)

    def classify(self, task: Task) -> Tensor:
        pairs = task.prototypes[:, None, ..., : self.dim] + task.query[:, :, None, ..., self.dim :]
        with self.backbone.autocast():  # pairs is (episodes, queries, way, height, width, channels)
            scores = self.relation(pairs.flatten(0, 2).permute(0, 3, 1, 2))
        return scores.view(pairs.shape[:3]).to(torch.float32)
