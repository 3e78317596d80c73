"""T3S's "InfoMax" (Chen et al. 2019): AMDIM (Bachman et al. 2019) without labels, and then a ProtoNet.

Departures: the three scales are a ResNet's pooled vector and its last two maps, at a width of 256. Each stage has half
of the steps. From a supervised trunk, the first stage is no longer free of labels.
"""

from typing import Any

import torch
from torch import Tensor, nn

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, pool
from cdfsl_lib.models.episodic.options import N_STAGES
from cdfsl_lib.models.episodic.parts import mlp
from cdfsl_lib.models.episodic.protonet import ProtoNet

WIDTH, CLIP, SCORE_PENALTY = 256, 20, 0.05


def local_nce(anchors: Tensor, targets: Tensor) -> Tensor:
    """Each place of an image (images, places, dim) must prefer each place of its other view to all other images'."""
    raw = torch.einsum("iad,jbd->iajb", anchors, targets) / anchors.shape[2] ** 0.5
    scores = CLIP * (raw / CLIP).tanh()
    same = torch.eye(len(anchors), dtype=torch.bool, device=raw.device)[:, None, :, None]
    positives = scores.diagonal(dim1=0, dim2=2).permute(2, 0, 1)  # (images, places, places)
    negatives = scores.masked_fill(same, -torch.inf).logsumexp(dim=(2, 3))[..., None]
    return (torch.logaddexp(positives, negatives) - positives).mean() + SCORE_PENALTY * raw.square().mean()


class InfoMax(ProtoNet):
    title, needs_images, plain_share, plain_views = "InfoMax", True, 0.5, 2

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        widths = self.dim, self.dim, backbone.channels(N_STAGES - 1)
        self.projectors = nn.ModuleList(mlp(width, WIDTH, WIDTH) for width in widths)

    def forward(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        if batch.kind != "plain":
            return super().forward(batch)
        stages = self.backbone.stages()
        with self.backbone.autocast():
            fine = stages[:-1](self.backbone.normalise(batch.flat))
            coarse = stages[-1](fine)
        places = pool(coarse)[:, None], coarse.flatten(2).mT.float(), fine.flatten(2).mT.float()
        whole, middle, small = (project(each).chunk(2) for project, each in zip(self.projectors, places, strict=True))
        pairs = (whole, middle), (whole, small), (middle, middle)
        losses = [local_nce(anchors[view], targets[1 - view]) for anchors, targets in pairs for view in (0, 1)]
        return torch.stack(losses).sum() / 2, pool(coarse)
