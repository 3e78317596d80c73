"""LEO (Rusu et al. 2019): gradient steps on a short code of each class's weights, over frozen features.

Departures: the features are standardised; a spread is an exponential, with no dead zone at 0; one code is drawn for
each class; gradients are not clipped; the penalties are those for five shots, without the two that are below 10⁻⁶.
"""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import grad

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task, episode_cross_entropy, pool
from cdfsl_lib.models.episodic.options import Options
from cdfsl_lib.models.episodic.parts import Standardise, mlp, sample

LATENT, INNER_STEPS, DROPOUT, ORTHOGONALITY = 64, 5, 0.3, 1.5e-3


class LEOOptions(Options):
    divergence_weight: NonNegativeFloat = 0.47
    trunk_rate: NonNegativeFloat = 0.0
    learning_rate: PositiveFloat = 4.1e-4
    episodes: PositiveInt = 1_200_000
    episodes_per_step: PositiveInt = 12


class LEO(EpisodicMethod):
    title, Options, episodes_at_once = "LEO", LEOOptions, 100

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.standardise = nn.Sequential(Standardise(self.dim, length=1), nn.Dropout(DROPOUT))
        self.encoder = nn.Linear(self.dim, LATENT, bias=False)
        self.relation = mlp(2 * LATENT, 2 * LATENT, 2 * LATENT, 2 * LATENT, bias=False)
        self.decoder = nn.Linear(LATENT, 2 * self.dim, bias=False)
        self.latent_rates = nn.Parameter(torch.ones(LATENT))
        self.weight_rates = nn.Parameter(torch.full((self.dim,), 0.001))

    def encode(self, maps: Tensor) -> Tensor:
        return self.standardise(pool(maps))

    def latents(self, task: Task) -> tuple[Tensor, Tensor, Tensor]:
        """Each class's code (episodes, way, LATENT) with its mean and spread, from all pairs of support images."""
        codes = self.encoder(task.support.flatten(1, 2))
        pairs = torch.cat(torch.broadcast_tensors(codes[:, :, None], codes[:, None]), dim=3)
        hidden = self.relation[:-1](pairs).mean(dim=2).unflatten(1, (task.n_way, -1)).mean(dim=2)
        # The last layer is linear, so it can follow the means.
        return sample(self.relation[-1](hidden), 0.1, self.training)

    def class_weights(self, task: Task, latents: Tensor) -> Tensor:
        """(episodes, way, dim), after steps on the latents and then on the weights themselves."""

        def decode(codes: Tensor) -> Tensor:
            return sample(self.decoder(codes), (2 / (self.dim + task.n_way)) ** 0.5, self.training)[0]

        def support_loss(weights: Tensor) -> Tensor:
            """Summed, so that each episode gets the gradient of its own loss."""
            logits = task.support.flatten(1, 2) @ weights.mT
            return episode_cross_entropy(logits, task.support_labels) * logits[..., 0].numel()

        for _ in range(INNER_STEPS):
            latents = latents - self.latent_rates * grad(lambda codes: support_loss(decode(codes)))(latents)
        weights = decode(latents)
        for _ in range(INNER_STEPS):
            weights = weights - self.weight_rates * grad(support_loss)(weights)
        return weights

    def classify(self, task: Task) -> Tensor:
        return task.query @ self.class_weights(task, self.latents(task)[0]).mT

    def task_loss(self, task: Task, batch: EpisodeBatch) -> Tensor:
        latents, mean, spread = self.latents(task)
        loss = episode_cross_entropy(task.query @ self.class_weights(task, latents).mT, task.query_labels)
        divergence = ((mean.square() + spread.square() - 1) / 2 - spread.log()).mean()
        correlation = F.mse_loss(torch.corrcoef(self.decoder.weight.T), torch.eye(LATENT, device=loss.device))
        return loss + self.options.divergence_weight * divergence + ORTHOGONALITY * correlation
