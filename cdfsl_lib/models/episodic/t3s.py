"""T3S (Yuan et al. 2022): a high-order associated encoder, trained with task-level self-supervision.

The paper leaves much open. docs/t3s.md gives each option's reading and the reason for its default.
"""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from cdfsl_lib.losses import attention_logits, cosines, gaussian_consistency, task_consistency
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task
from cdfsl_lib.models.episodic.contexts import CONTEXT_SIZE, AverageContext, VideoContext
from cdfsl_lib.models.episodic.generated import GeneratedConv
from cdfsl_lib.models.episodic.options import N_STAGES, Options
from cdfsl_lib.models.episodic.parts import LearnedScale

CONSISTENCY_LOSSES = {"softmax": task_consistency, "gaussian": gaussian_consistency}
UNIT_OF_NOISE = 0.1  # σ is counted in this unit, so that the first contexts are not drowned
MAX_LOG_VARIANCE = 6.0


class T3SOptions(Options):
    # The encoder
    trunk_stages: Annotated[int, Field(ge=1, le=N_STAGES)] = N_STAGES
    context: Literal["3d", "average"] = "3d"
    width: Annotated[int, Field(ge=1, le=2048)] = 64
    kernel: Literal[1, 3] = 1
    residual: bool = True
    flatten: bool = False
    scale: PositiveFloat = 5.0
    learned_scale: bool = False
    test_noise: bool = False
    # Self-supervision
    metric_loss: bool = True
    permute: bool = True
    consistency: Literal["softmax", "gaussian"] | None = "softmax"
    own_weights: bool = True
    # The paper's schedule
    augmentation: str = "t3s"
    n_query: PositiveInt = 3
    episodes: PositiveInt = 1_000_000
    episodes_per_step: PositiveInt = 64
    halvings: NonNegativeInt = 19

    @property
    def n_views(self) -> int:
        return 2 if self.consistency else super().n_views


class T3S(EpisodicMethod):
    title, Options, reads_maps = "T3S", T3SOptions, True

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        channels, width = backbone.channels(self.depth), options.width
        self.context = (VideoContext if options.context == "3d" else AverageContext)(channels)
        self.first = GeneratedConv(CONTEXT_SIZE // 2, channels, width, options.kernel)
        self.second = GeneratedConv(CONTEXT_SIZE // 2, width, channels if options.residual else width, options.kernel)
        self.gate = LearnedScale(0.1) if options.residual else None
        self.scale = LearnedScale(options.scale).requires_grad_(options.learned_scale)

    @property
    def depth(self) -> int:
        return self.options.trunk_stages

    def task_context(self, support: Tensor) -> Tensor:
        """Eq. 2: τ = [μ, log σ²], from the support's maps (episodes, way, shot, channels, height, width)."""
        with self.backbone.autocast():
            mean, log_variance = self.context(support.flatten(1, 2)).chunk(2, dim=1)
        return torch.cat([mean, log_variance.clamp(-MAX_LOG_VARIANCE, MAX_LOG_VARIANCE)], dim=1)

    def resample(self, context: Tensor) -> Tensor:
        """Eq. 3: z = μ + σ ε. The views of a task share ε, so that only their contexts set them apart."""
        n_views = self.options.n_views if self.training else 1
        if not self.options.own_weights:
            context = context[: len(context) // n_views].repeat(n_views, 1)
        mean, log_variance = context.chunk(2, dim=1)
        if not (self.training or self.options.test_noise):
            return mean
        noise = torch.randn_like(mean[: len(mean) // n_views]).repeat(n_views, 1)
        return mean + UNIT_OF_NOISE * (log_variance / 2).exp() * noise

    def adapt(self, support: Tensor, query: Tensor) -> Task:
        context = self.task_context(support)
        maps = torch.cat([support.flatten(1, 2), query], dim=1).permute(0, 1, 3, 4, 2).contiguous()
        with self.backbone.autocast():  # Eq. 4: each layer has its own z and its own generator
            generated = self.second(self.first(maps, self.resample(context)).relu(), self.resample(context))
        embeddings = self.summarise(generated)
        if self.gate:
            embeddings = self.summarise(maps) + self.gate(embeddings)
        own, others = embeddings.tensor_split([support.shape[1] * support.shape[2]], dim=1)
        return Task(own.unflatten(1, support.shape[1:3]), others, context)

    def summarise(self, maps: Tensor) -> Tensor:
        return maps.flatten(2).float() if self.options.flatten else maps.float().mean(dim=(2, 3))

    def classify(self, task: Task) -> Tensor:
        """Eq. 9"""
        return attention_logits(self.scale(cosines(task.query, task.support.flatten(1, 2))), task.n_way)

    def task_loss(self, task: Task, batch: EpisodeBatch) -> Tensor:
        """L_c + L_t of Eq. 10. L_m is added as it is for any method."""
        loss = super().task_loss(task, batch)
        if self.options.consistency and task.context is not None:
            loss = loss + CONSISTENCY_LOSSES[self.options.consistency](*task.context.chunk(2))
        return loss
