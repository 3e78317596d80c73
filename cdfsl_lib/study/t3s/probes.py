"""Looking inside trained episodic models: the agreement of views, and maps of their embeddings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cdfsl_lib.data.augment import augment
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.losses import relations
from cdfsl_lib.models.episodic import EpisodicMethod, Task
from cdfsl_lib.models.episodic.permutations import Permutation
from cdfsl_lib.study.domains import one_per_model, tsne_points
from cdfsl_lib.study.experiments import Experiment
from cdfsl_lib.study.names import dataset_title
from cdfsl_lib.study.session import Study

N_TASKS = 12


def view_of(images: ImageSet, indices: Tensor, size: int, seed: int, augmentation: str = "t3s") -> Tensor:
    """The images at `indices`, each augmented on its own: (*indices.shape, 3, size, size)."""
    pixels = Pixels(images.subset(indices.flatten()), 2 * size)
    view = augment(pixels[range(len(pixels))], augmentation, size, np.random.default_rng(seed))
    return view.unflatten(0, indices.shape)


@torch.no_grad()
def adapt_to(model: EpisodicMethod, support: Tensor, query: Tensor) -> Task:
    """From images (episodes, way, shot, ...) and (episodes, queries, ...)."""
    codes = (model.encode(model.trunk(each.flatten(0, -4))).unflatten(0, each.shape[:-3]) for each in (support, query))
    return model.adapt(*codes)


def agreement(study: Study, results: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Figure 4. For each model, how far the first view of each task is from the second view of each."""
    workshop = study.workshop

    def compute(experiment: Experiment) -> dict[str, Any]:
        model, indices = workshop.trained(workshop.model(experiment)), workshop.episodes(experiment).support[:N_TASKS]
        contexts: list[Any] = []
        cosines = []
        for seed in range(2):
            view = view_of(workshop.labeled(experiment), indices, model.options.image_size, seed)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                order = Permutation.like(view)
            task = adapt_to(model, order.apply(view), view[:, :1, 0])
            contexts.append(task.context)
            cosines.append(relations(order.undo(task.support).flatten(1, 2))[:, 0])
        return {"distances": torch.cdist(*contexts).tolist(), "cosines": float((cosines[0] - cosines[1]).abs().mean())}

    return {
        title: workshop.summary(
            partial(compute, each), workshop.model(each), "agreement", workshop.score_entry(each).key
        )
        for title, each in one_per_model(results).items()
    }


def embedding_maps(study: Study, results: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Figure 5. For each model, t-SNE of one episode's queries on each target, and of all those episodes together."""
    workshop = study.workshop
    maps: dict[str, dict[str, Any]] = {}

    def queries(experiment: Experiment) -> Tensor:
        model, episodes = workshop.trained(workshop.model(experiment)), workshop.episodes(experiment)
        view = partial(
            view_of, workshop.labeled(experiment), size=model.options.image_size, seed=0, augmentation="none"
        )
        return adapt_to(model, view(episodes.support[:1]), view(episodes.query[:1].flatten(1))).query[0].flatten(1)

    def compute(experiments: Sequence[Experiment]) -> dict[str, Any]:
        parts = {dataset_title(each.target): queries(each) for each in experiments}
        classes = np.arange(study.parameters.n_way)
        alone = {name: tsne_points(part, classes.repeat(len(part) // len(classes))) for name, part in parts.items()}
        domains = np.repeat(list(parts), [len(part) for part in parts.values()])
        return alone | {"all, by domain": tsne_points(torch.cat(list(parts.values())), domains)}

    runs = results[results["not_run"] == ""]
    for title, first in one_per_model(runs.drop_duplicates(["method", "variant"]).assign(target="")).items():
        experiments = [replace(first, target=target) for target in runs["target"].unique()]
        keys = [workshop.score_entry(each).key for each in experiments]
        found = workshop.summary(partial(compute, experiments), workshop.model(first), "t-SNE", keys)
        maps |= {f"{title}\n{name}": points for name, points in found.items()}
    return maps
