"""The images of notebook 20, and an account of what was read."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cdfsl_lib.classifier.inputs import read_images, read_labelled, read_pool, require_images
from cdfsl_lib.classifier.model import FewShotClassifier
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.listing import some
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import shown
from cdfsl_lib.models.ours.recipe import Recipe
from cdfsl_lib.study.display import Table
from cdfsl_lib.study.names import dataset_title
from cdfsl_lib.study.pictures import may_show
from cdfsl_lib.study.results import write_csv
from cdfsl_lib.study.session import Study

SAMPLE_CLASSES, SAMPLE_POOL, SAMPLE_PREDICTIONS = 5, 1000, 60


@dataclass(frozen=True)
class OwnImages:
    labelled: ImageSet
    pool: ImageSet
    new: ImageSet  # to predict
    remarks: list[str]
    is_sample: bool = False
    may_show: bool = True


def read_own_images(study: Study) -> OwnImages | None:
    """The user's folders or, with none given, a sample of `target`. None if that is missing."""
    parameters = study.parameters
    if not parameters.labelled:
        if parameters.unlabeled or parameters.predict or parameters.labels:
            raise InputError("A classifier needs labelled images. Give them with -p labelled FOLDER.")
        study.requires(parameters.target, parameters.n_shot, "a classifier for sample images")
        return None if study.lacks else _sample(study)
    study.uses([], "a classifier for your images")
    table = parameters.labels, parameters.label_column, parameters.path_column
    with warnings.catch_warnings(record=True, action="always") as caught:
        labelled = read_labelled(parameters.labelled, *(each or None for each in table))
    pool = read_pool(require_images(read_images(parameters.unlabeled)) if parameters.unlabeled else None)
    new = require_images(read_images(parameters.predict)) if parameters.predict else pool or labelled
    return OwnImages(labelled, pool, new, [str(warning.message) for warning in caught])


def _sample(study: Study) -> OwnImages:
    random, name = np.random.default_rng(0), study.parameters.target
    pool, rest = study.workshop.dataset(name).split()
    classes, n_shot = np.unique(rest.labels)[:SAMPLE_CLASSES], study.parameters.n_shot
    members = [random.permutation(np.flatnonzero(rest.labels == label)) for label in classes]
    others = random.permutation(np.concatenate([each[n_shot:] for each in members]))
    return OwnImages(
        rest.subset(np.concatenate([each[:n_shot] for each in members])),
        pool.subset(np.sort(random.permutation(len(pool))[:SAMPLE_POOL])),
        rest.subset(np.sort(others[:SAMPLE_PREDICTIONS])),
        [f"No folder was given, so this is a sample of {dataset_title(name)}. Its pool has other classes too."],
        is_sample=True,
        may_show=may_show(name),
    )


def fit(study: Study, images: OwnImages) -> FewShotClassifier:
    if images.new is not images.pool and images.new is not images.labelled:
        Pixels(images.new, Recipe().decoded_side)  # so that a bad file is named before the long work
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the notebook shows what they say
        return FewShotClassifier(**study.workshop.placement).fit(images.labelled, unlabeled=images.pool)


def reading_table(images: OwnImages, classifier: FewShotClassifier) -> Table:
    used, screening = classifier.labelled_, classifier.screening_
    names, counts = np.unique(np.array(used.classes)[used.labels], return_counts=True)
    rows = [("Labelled", name, count) for name, count in zip(names, counts, strict=True)]
    rows += [("Unlabelled", "", len(screening.pool)), ("To predict", "", len(images.new))]
    notes = list(images.remarks)
    if not images.is_sample and (unread := _unread(images)):
        notes.append(f"Not read, as they are not images or have no label: {some(unread, most=20)}.")
    for groups, fate in [(screening.copies, "counted once"), (screening.conflicts, "left out, as their labels differ")]:
        if groups:
            notes.append(f"Identical images, {fate}: {some([' = '.join(group[:5]) for group in groups], most=20)}.")
    cells = pd.DataFrame(rows, columns=["Role", "Class", "Images"]).set_index(["Role", "Class"])
    return Table(cells, "What was read", notes)


def _unread(images: OwnImages) -> list[str]:
    """Only visible files that lie beside a read one: a table's own folder may be a home folder."""
    read = {path for each in (images.labelled, images.pool, images.new) for path in each.paths}
    beside = {path for folder in {path.parent for path in read} for path in folder.glob("[!.]*") if path.is_file()}
    return sorted(map(shown, beside - read))


def save_predictions(study: Study, predictions: pd.DataFrame) -> Table:
    """Write `predictions.csv`, and count its rows by class."""
    rows = predictions.assign(path=[shown(Path(path)) for path in predictions["path"]]).round(4)
    write_csv(rows, path := study.folder / "predictions.csv")
    cells = rows.groupby("label")["confidence"].agg(Images="size", Confidence=lambda values: f"{values.mean():.0%}")
    return Table(
        cells.rename_axis(None), "Predictions by class, with their mean confidence", [f"All are in {shown(path)}."]
    )
