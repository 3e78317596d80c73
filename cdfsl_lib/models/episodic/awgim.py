"""AWGIM (Guo and Cheung 2020): attention generates a classifier for each query, over frozen features.

Departures: the features are standardised; each token is normalised alone, so that queries stay independent; a spread
is an exponential, as in our LEO; gradients are not clipped.
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task, episode_cross_entropy, pool
from cdfsl_lib.models.episodic.options import Options
from cdfsl_lib.models.episodic.parts import Standardise, mlp, sample

CODE, HIDDEN, HEADS, DROPOUT, RECONSTRUCTION_WEIGHT = 128, 256, 4, 0.3, 0.001


class AWGIMOptions(Options):
    trunk_rate: NonNegativeFloat = 0.0
    learning_rate: PositiveFloat = 2e-4
    episodes: PositiveInt = 3_200_000
    episodes_per_step: PositiveInt = 64


class AttentionBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention, self.mlp = nn.MultiheadAttention(CODE, HEADS, batch_first=True), mlp(CODE, HIDDEN, CODE)
        self.first_norm, self.second_norm = nn.LayerNorm(CODE), nn.LayerNorm(CODE)

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        hidden = self.first_norm(q + self.attention(q, k, v, need_weights=False)[0])
        return self.second_norm(hidden + self.mlp(hidden))


class AWGIM(EpisodicMethod):
    title, Options = "AWGIM", AWGIMOptions

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.standardise = nn.Sequential(Standardise(self.dim, length=3), nn.Dropout(DROPOUT))
        self.context_encoder, self.query_encoder = (nn.Linear(self.dim, CODE, bias=False) for _ in range(2))
        self.context_attention, self.support_attention, self.query_attention = (AttentionBlock() for _ in range(3))
        self.generator = mlp(2 * CODE, HIDDEN, 2 * self.dim)
        self.rebuild_context, self.rebuild_query = (mlp(self.dim, HIDDEN, CODE) for _ in range(2))

    def encode(self, maps: Tensor) -> Tensor:
        return self.standardise(pool(maps))

    def generate(self, task: Task) -> tuple[Tensor, Tensor]:
        """For each query and class, weights (episodes, queries, way, dim) and the two codes that gave them."""

        def by_class(block: nn.Module, codes: Tensor) -> Tensor:
            return block(codes, codes, codes).unflatten(1, task.support.shape[1:3]).mean(dim=2)

        support = task.support.flatten(1, 2)
        contexts = by_class(self.context_attention, self.context_encoder(support))
        keys = self.query_encoder(support)
        values = by_class(self.support_attention, keys)[:, task.support_labels]
        queries = self.query_attention(self.query_encoder(task.query), keys, values)
        codes = torch.cat(torch.broadcast_tensors(contexts[:, None], queries[:, :, None]), dim=3)
        with self.backbone.autocast():
            distribution = self.generator(codes).float()
        return sample(distribution, (2 / (self.dim + task.n_way)) ** 0.5, self.training)[0], codes

    def classify(self, task: Task) -> Tensor:
        return (self.generate(task)[0] @ task.query[..., None])[..., 0]

    def task_loss(self, task: Task, batch: EpisodeBatch) -> Tensor:
        """The weights must classify the query and the support, and keep what is in both codes."""
        weights, codes = self.generate(task)
        on_query = episode_cross_entropy((weights @ task.query[..., None])[..., 0], task.query_labels)
        on_support = episode_cross_entropy(task.support.flatten(1, 2)[:, None] @ weights.mT, task.support_labels)
        rebuilt = torch.cat([self.rebuild_context(weights), self.rebuild_query(weights)], dim=3)
        return on_query + on_support + RECONSTRUCTION_WEIGHT * (rebuilt - codes.detach()).square().sum(dim=3).mean()
