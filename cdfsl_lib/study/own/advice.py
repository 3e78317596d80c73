"""What the paper's findings favour for a user's images, what that costs here, and what can be tried in minutes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import torch

from cdfsl_lib.classifier.estimate import FOLDS, Estimate, held_out_scores
from cdfsl_lib.classifier.model import FewShotClassifier
from cdfsl_lib.evaluation import embed
from cdfsl_lib.models.backbones import load_backbone
from cdfsl_lib.models.heads import BATCH_SIZE, EPOCHS, linear_probe
from cdfsl_lib.models.pretraining import Recipe
from cdfsl_lib.study import costs
from cdfsl_lib.study.display import Table, Text
from cdfsl_lib.study.experiments import SCHEME_TITLES
from cdfsl_lib.study.names import METHOD_TITLES, dataset_title
from cdfsl_lib.study.own.placement import Coordinate, best_published, nearest_target, papers_map
from cdfsl_lib.study.own.reading import OwnImages, fit
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.timings import remembered
from cdfsl_lib.training.config import PretrainConfig
from cdfsl_lib.training.pretrain import pretrain

PAPER_SIZE, SHORT_SIZE, MOST_EPOCHS, SMALLEST_POOL = 224, 64, 10, 32
SECONDS_PER_PROBE_STEP = 1e-4  # a rough allowance, which only matters with thousands of labels


def seconds_per_pass(study: Study, image_size: int) -> float:
    """Of one image through ResNet18 and back, on this machine."""

    def measure() -> dict[str, float]:
        return {"seconds": costs.seconds_per_pass("resnet18", image_size, study.workshop.hardware)}

    return remembered(study, measure, "one pass", image_size)["seconds"]


def advise(study: Study, images: OwnImages, similarity: Coordinate, difficulty: Coordinate | None) -> Text:
    target = nearest_target(similarity, difficulty)
    winner, best = papers_map().loc[target, "winner"], best_published(target, 5, source="imagenet", backbone="resnet18")
    scheme = ", ".join(filter(None, [SCHEME_TITLES[best["scheme"]], METHOD_TITLES.get(best["method"], "")]))
    where = (
        f"Of the paper's targets, your images are nearest to {dataset_title(target)}. Between the two pure schemes "
        f"there, the paper finds: {winner}. Its findings favour {scheme}, its best there with ImageNet and ResNet18."
    )
    if best["scheme"] == "sl":
        return Text(where, "That needs no training: the weights are public.")
    if not len(images.pool):
        return Text(where, "That needs unlabelled images. Without any, the choice is SL, whose weights are public.")
    config = PretrainConfig(scheme=best["scheme"].rpartition("->")[2], method=best["method"])
    n_source = 10**6 if config.uses_source else 0
    n_steps = Recipe.epochs * max(1, len(images.pool) // config.recipe.batch_size)
    passes = n_steps * config.passes_per_step(n_source, len(images.pool))
    cost = costs.duration(passes * seconds_per_pass(study, PAPER_SIZE))
    source = " It also needs the images of ImageNet." * config.uses_source
    return Text(
        where,
        f"At the paper's {Recipe.epochs:,} epochs over your {len(images.pool):,} unlabelled images, it would take "
        f"about {cost} on this machine ({study.workshop.hardware}).{source}",
    )


def candidates_table(study: Study, images: OwnImages, classifier: FewShotClassifier) -> Table:
    """Our recipe, and whichever of the paper's schemes fit the parameter `minutes`, all on the same folds."""
    labelled, placement, left = classifier.labelled_, study.workshop.placement, 60 * study.parameters.minutes
    pool = images.pool.subset(classifier.screening_.pool)
    _, labels = torch.tensor(labelled.labels.tolist()).unique(return_inverse=True)

    def probed(image_size: int, epochs: int = 0) -> Estimate:
        backbone = load_backbone("resnet18", pretrained=True)
        if epochs:
            short: dict[str, Any] = placement | {"epochs": epochs, "learning_rate": 0.01, "milestones": (0.8,)}
            backbone = pretrain("ssl", backbone=backbone, target=pool, image_size=image_size, **short)
        features = embed(backbone, labelled, image_size, **placement)
        return Estimate.from_scores(held_out_scores(linear_probe, features, labels), labels)

    def without_pool() -> Estimate:
        return fit(study, replace(images, pool=pool.subset([]))).estimate_

    probing = FOLDS * EPOCHS * len(labelled) / BATCH_SIZE * SECONDS_PER_PROBE_STEP
    supervised = len(labelled) * seconds_per_pass(study, PAPER_SIZE) / 3 + probing
    per_epoch = 2 * max(1, len(pool)) * seconds_per_pass(study, SHORT_SIZE)
    epochs = max(1, min(MOST_EPOCHS, int((left - supervised - probing) / per_epoch)))
    offers: list[tuple[str, float, Callable[[], Estimate]]] = [("Ours", 0, lambda: classifier.estimate_)]
    offers += [("Ours, no unlabelled images", 0, without_pool)] * bool(len(pool))
    offers.append(("SL: ImageNet ResNet18", supervised, partial(probed, PAPER_SIZE)))
    if len(pool) >= SMALLEST_POOL:
        name = f"SL → SSL, reduced: SimCLR at {SHORT_SIZE} px, epochs: {epochs}"
        offers.append((name, epochs * per_epoch + probing, partial(probed, SHORT_SIZE, epochs)))

    rows = {}
    for name, seconds, measure in offers:
        if classifier.estimate_.accuracy is None:
            rows[name] = "cannot be estimated"
        elif seconds > left:
            rows[name] = f"not run: needs {seconds / 60:.2g} more minutes"
        else:
            left, estimate = left - seconds, measure()
            rows[name] = f"{estimate.accuracy:.0f} [{estimate.low:.0f}, {estimate.high:.0f}]"
    note = "The mean over classes in percent, by cross-validation on your labelled images, with its 95% interval."
    return Table(pd.Series(rows, name="Accuracy").to_frame(), "Candidates", [note])
