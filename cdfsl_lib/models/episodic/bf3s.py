"""BF3S (Gidaris et al. 2019): a cosine classifier on the source, with rotation as a second task. No episodes."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from cdfsl_lib.losses import cosines
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task, pool
from cdfsl_lib.models.episodic.parts import LearnedScale, quarter_turns
from cdfsl_lib.models.layers import skip_padding_taps


class BF3S(EpisodicMethod):
    title, episodes_at_once = "BF3S", 100
    warms_up, needs_images, plain_share, passes_per_image = False, True, 1.0, 4

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        from timm.models.resnet import BasicBlock  # slow to import

        super().__init__(backbone, options, n_classes)
        self.classifier, self.scale = self.source_classifier(), LearnedScale(10)
        self.rotation_stage = nn.Sequential(BasicBlock(self.dim, self.dim), BasicBlock(self.dim, self.dim))
        self.rotation_classifier, self.rotation_scale = nn.Linear(self.dim, 4, bias=False), LearnedScale(10)
        skip_padding_taps(self.rotation_stage)

    def rotation_logits(self, maps: Tensor) -> Tensor:
        with self.backbone.autocast():
            features = pool(self.rotation_stage(maps))
        return self.rotation_scale(cosines(features, self.rotation_classifier.weight))

    def forward(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        images, turns = quarter_turns(batch.flat)
        maps = self.trunk(images)
        class_logits = self.scale(cosines(pool(maps), self.classifier.weight))
        loss = F.cross_entropy(class_logits, batch.flat_labels.repeat(4))
        return loss + F.cross_entropy(self.rotation_logits(maps), turns), pool(maps)

    def classify(self, task: Task) -> Tensor:
        return self.scale(cosines(task.query, F.normalize(task.support, dim=3).mean(dim=2)))
