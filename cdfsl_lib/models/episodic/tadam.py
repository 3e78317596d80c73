"""TADAM (Oreshkin et al. 2018): the mean of the support scales and shifts the backbone's channels.

Departures: the auxiliary classification reads the support's embeddings, weighted by the probability with which the
paper takes a separate step. The scale of 7.5 is learned. `adapted_stages` can leave the early stages unconditioned.
"""

from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from cdfsl_lib.losses import squared_distances
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task, pool
from cdfsl_lib.models.episodic.options import N_STAGES, Options
from cdfsl_lib.models.episodic.parts import LearnedScale

GATE_PENALTY = 0.01


class TADAMOptions(Options):
    adapted_stages: Annotated[int, Field(ge=1, lt=N_STAGES)] = N_STAGES - 1
    episodes: PositiveInt = 60_000
    episodes_per_step: PositiveInt = 2


class TaskEmbedding(nn.Module):
    """Three residual layers from the task's vector to a value for each channel, behind a gate that starts shut."""

    def __init__(self, dim: int, channels: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, channels) for width in (dim, channels, channels))
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, task: Tensor) -> Tensor:
        hidden = F.silu(self.layers[0](task))
        for layer in self.layers[1:]:
            hidden = hidden + F.silu(layer(hidden))
        return self.gate * hidden


class Conditioned(nn.Module):
    """(1 + γ) h + β after a batch normalisation, with a γ and a β for each episode in the batch while they are set."""

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.norm = norm
        self.gamma_and_beta: tuple[Tensor, Tensor] | None = None

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.norm(maps)
        if self.gamma_and_beta is None:
            return maps
        gamma, beta = (values[:, None, :, None, None].to(maps.dtype) for values in self.gamma_and_beta)
        return torch.addcmul(beta, maps.unflatten(0, (len(beta), -1)), 1 + gamma).flatten(0, 1)


class TADAM(EpisodicMethod):
    title, Options, reads_maps, warms_up, episodes_at_once = "TADAM", TADAMOptions, True, False, 8

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.conditioned: list[Conditioned] = []
        for stage in backbone.stages()[self.depth :]:
            for unit in stage.children():
                for name in ("bn1", "bn2"):
                    self.conditioned.append(Conditioned(getattr(unit, name)))
                    setattr(unit, name, self.conditioned[-1])
        self.gammas, self.betas = (
            nn.ModuleList(TaskEmbedding(self.dim, layer.norm.num_features) for layer in self.conditioned) for _ in "γβ"
        )
        self.classifier, self.scale = self.source_classifier(), LearnedScale(7.5)

    @property
    def depth(self) -> int:
        return N_STAGES - self.options.adapted_stages

    def features(self, maps: Tensor) -> Tensor:
        """(episodes, images, channels, height, width) to (episodes, images, dim)."""
        inputs = maps.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        with self.backbone.autocast():
            return pool(self.backbone.stages()[self.depth :](inputs)).unflatten(0, maps.shape[:2])

    def adapt(self, support: Tensor, query: Tensor) -> Task:
        plain = self.features(support.flatten(1, 2))
        try:
            for layer, gamma, beta in zip(self.conditioned, self.gammas, self.betas, strict=True):
                layer.gamma_and_beta = gamma(plain.mean(dim=1)), beta(plain.mean(dim=1))
            own, others = self.features(torch.cat([support.flatten(1, 2), query], 1)).tensor_split([plain.shape[1]], 1)
        finally:
            for layer in self.conditioned:
                layer.gamma_and_beta = None
        return Task(own.unflatten(1, support.shape[1:3]), others, plain.mean(dim=1))

    def classify(self, task: Task) -> Tensor:
        return self.scale(-squared_distances(task.query, task.prototypes).clamp(min=1e-8).sqrt())

    def task_loss(self, task: Task, batch: EpisodeBatch) -> Tensor:
        labels = batch.labels[:, :, : batch.n_shot].flatten().repeat(len(batch.inputs))
        auxiliary = F.cross_entropy(self.classifier(task.support.flatten(0, 2)), labels)
        gates = torch.stack([each.get_parameter("gate") for each in (*self.gammas, *self.betas)])
        weight = 0.9 ** (int(20 * batch.progress) + 1)
        return super().task_loss(task, batch) + weight * auxiliary + GATE_PENALTY * gates.square().sum()
