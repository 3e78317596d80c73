"""Model selection on episodes of the validation classes, with a record of how the model got there."""

from typing import Any

import numpy as np
import torch

from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.episodic_evaluation import EncodedImages
from cdfsl_lib.losses import cosines
from cdfsl_lib.models.episodic import EpisodicMethod, Options
from cdfsl_lib.samplers import sample_episodes

SEED = 1  # not the test's, so that a table of validation accuracy does not reuse the episodes that chose the model
TRACKED_TASKS = 3
MAX_QUERIES = 15


class Validation:
    def __init__(self, images: ImageSet, options: Options) -> None:
        self.images = images
        room = int(np.sort(np.bincount(images.labels))[-options.n_way :][0]) - max(options.n_shots)
        n_query = min(MAX_QUERIES, max(1, room))
        self.episodes = [
            sample_episodes(images.labels, options.n_way, n_shot, n_query, options.validation_episodes, SEED)
            for n_shot in options.n_shots
        ]

    def __call__(self, model: EpisodicMethod) -> dict[str, Any]:
        """The mean accuracy over the shots, and for a few fixed tasks the cosines among their support."""
        encoded = EncodedImages(model, self.images)
        support = encoded.task(self.episodes[-1], slice(TRACKED_TASKS)).support.flatten(3).flatten(1, 2).float()
        first, second = torch.triu_indices(support.shape[1], support.shape[1], 1)
        return {
            "accuracy": float(np.mean([encoded.score(episodes).mean for episodes in self.episodes])),
            "subspaces": cosines(support, support)[:, first, second].double().round(decimals=4).tolist(),
        }
