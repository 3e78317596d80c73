"""A user's place on the map of Oh et al., without a source dataset or any training.

Two cheap measures stand in for similarity and difficulty. `anchors.csv` has the same two for the paper's targets, and
a line through those carries a measure over to the paper's axis. `python -m` on this module writes that file again.
"""

import warnings
from dataclasses import dataclass
from importlib.resources import files
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.load import load_dataset
from cdfsl_lib.evaluation import evaluate
from cdfsl_lib.extraction import extract, frozen_backbone
from cdfsl_lib.hardware import Hardware, choose_hardware
from cdfsl_lib.losses import cosines
from cdfsl_lib.models.ours.recipe import Recipe
from cdfsl_lib.samplers import SmallClassWarning, sample_episodes
from cdfsl_lib.study import published
from cdfsl_lib.study.evidence import domain_points, published_evidence
from cdfsl_lib.study.results import write_csv

RESNET = Recipe(extractors=("resnet18",), middle_layers=False)
MOST_WAYS = MOST_SHOTS = 5
# The sets that were measured for the paper's targets.
ANCHORS = {name: name for name in ("crop_disease", "eurosat", "isic", "chestx", "cub")}
ANCHORS |= {"places": "miniplaces", "plantae": "flowers", "cars": "cars_tseng"}


@dataclass(frozen=True)
class Coordinate:
    value: float
    error: float  # twice the scatter of the paper's targets about the line
    correlation: float


def likeness(features: Tensor, hardware: Hardware) -> float:
    """The mean cosine of an image to its nearest ImageNet class, for which the classifier's weights stand."""
    weights = frozen_backbone(RESNET.networks[0], hardware).get_parameter("classifier.weight")
    return float(cosines(features, weights.cpu()).amax(dim=1).mean())


def frozen_accuracy(features: Tensor, images: ImageSet, n_way: int, n_shot: int) -> float:
    with warnings.catch_warnings(action="ignore", category=SmallClassWarning):
        return evaluate(features, sample_episodes(images.labels, n_way, n_shot, 1, 1000), "ridge").mean


def measure_anchors() -> pd.DataFrame:
    """On the unlabelled parts, so that no evaluation label is used."""
    rows, hardware = [], choose_hardware()
    for target, name in ANCHORS.items():
        images = load_dataset(name, partial=True).split()[0]
        features = extract(RESNET, images, hardware)
        for n_way, n_shot in product(range(2, MOST_WAYS + 1), range(1, MOST_SHOTS + 1)):
            if (np.bincount(images.labels) > n_shot).sum() >= n_way:
                accuracy = frozen_accuracy(features, images, n_way, n_shot)
                rows.append((target, name, likeness(features, hardware), n_way, n_shot, accuracy))
    return pd.DataFrame(rows, columns=["target", "measured_on", "likeness", "n_way", "n_shot", "accuracy"]).round(4)


def papers_map() -> pd.DataFrame:
    """The paper's targets with ImageNet as the source, at five shots."""
    return domain_points(published_evidence()[:1]).query("n_shot == 5").set_index("target")


def _carried_over(value: float, ours: pd.Series, theirs: pd.Series) -> Coordinate:
    theirs = theirs[ours.index]
    line = np.polynomial.Polynomial.fit(ours, theirs, 1)
    return Coordinate(float(line(value)), 2 * float((line(ours) - theirs).std(ddof=2)), float(ours.corr(theirs)))


def place(labelled: ImageSet, hardware: Hardware) -> tuple[Coordinate, Coordinate | None]:
    """Similarity and difficulty. The second needs two classes of two images."""
    with files(__package__).joinpath("anchors.csv").open("rb") as file:
        anchors, points = pd.read_csv(file, index_col="target"), papers_map()
    features = extract(RESNET, labelled, hardware)
    similarity = _carried_over(
        likeness(features, hardware), anchors["likeness"].groupby("target").first(), points["similarity"]
    )
    sizes = np.sort(np.bincount(labelled.labels))[::-1]
    if (n_way := min(MOST_WAYS, int((sizes > 1).sum()))) < 2:
        return similarity, None
    n_shot = min(MOST_SHOTS, int(sizes[n_way - 1]) - 1)
    alike = anchors.loc[(anchors["n_way"] == n_way) & (anchors["n_shot"] == n_shot), "accuracy"]
    return similarity, _carried_over(frozen_accuracy(features, labelled, n_way, n_shot), alike, points["difficulty"])


def nearest_target(similarity: Coordinate, difficulty: Coordinate | None) -> str:
    """In units of each coordinate's error."""
    points, known = papers_map(), {"similarity": similarity, "difficulty": difficulty}
    return str(
        pd.DataFrame({name: (points[name] - own.value) / own.error for name, own in known.items() if own})
        .pow(2)
        .sum(axis=1)
        .idxmin()
    )


def best_published(target: str, n_shot: int, **fixed: str) -> pd.Series:
    """The paper's highest cell for a target, on its usual split."""
    cells = published.cells().query("split_seed == 1 and scheme != 'target_sl'")
    wanted = pd.Series({"target": target, "n_shot": n_shot} | fixed)
    return cells[(cells[wanted.index] == wanted).all(axis=1)].sort_values("accuracy").iloc[-1]


if __name__ == "__main__":
    write_csv(measure_anchors(), Path(__file__).with_name("anchors.csv"))
