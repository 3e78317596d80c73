"""What to expect of a classifier, by cross-validation on its own few labels: its accuracy and its confidences."""

import math
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cdfsl_lib.metrics import Z95
from cdfsl_lib.models.heads import Head

FOLDS = 5
# Scores are multiplied by a scale before the softmax. This one is about right on the development sets, and
# cross-validation moves it by as much as its evidence warrants.
USUAL_SCALE, SPREAD_OF_LOG_SCALE = 12.0, 0.7


def fit_head(head: Head, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Weights (dim, classes) and biases (classes,) for one support set."""
    weight, bias = head(features[None], F.one_hot(labels).float(), torch.Generator().manual_seed(0))
    return weight[0], bias[0, 0]


def held_out_scores(head: Head, features: Tensor, labels: Tensor) -> Tensor:
    """Each image's scores from a head that did not see it. NaN for the only image of a class, which must stay in."""
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    by_class = order[labels[order].argsort(stable=True)]
    # Dealing the images out class by class never puts all of a class in one fold.
    folds = torch.empty_like(labels).scatter_(0, by_class, torch.arange(len(labels)) % FOLDS)
    folds[labels.bincount()[labels] == 1] = -1
    scores = torch.full((len(labels), int(labels.max()) + 1), math.nan)
    for fold in range(FOLDS):
        if (held := folds == fold).any():
            weight, bias = fit_head(head, features[~held], labels[~held])
            scores[held] = features[held] @ weight + bias
    return scores


def confidence_scale(scores: Tensor, labels: Tensor) -> float:
    """The most probable scale, given the held-out scores."""
    tested = ~scores[:, 0].isnan()
    scores, labels = scores[tested], labels[tested]

    def cost(log_ratio: float) -> float:
        misfit = F.cross_entropy(USUAL_SCALE * math.exp(log_ratio) * scores, labels, reduction="sum")
        return float(misfit) + (log_ratio / SPREAD_OF_LOG_SCALE) ** 2 / 2

    return USUAL_SCALE * math.exp(min(torch.linspace(-5, 2, 71).tolist(), key=cost))


@dataclass(frozen=True)
class Estimate:
    """Accuracy in percent, as the mean over the classes, with its 95% interval. None if no image could be held out."""

    accuracy: float | None
    low: float | None
    high: float | None
    chance: float
    n_tested: int
    untested_classes: int  # those with one image

    @classmethod
    def from_scores(cls, scores: Tensor, labels: Tensor) -> Self:
        sizes, chance = labels.bincount().double(), 100 / scores.shape[1]
        if not (tested := sizes > 1).any():
            return cls(None, None, None, chance, 0, len(sizes))
        right = labels.bincount((scores.argmax(dim=1) == labels).double())
        share = float((right / sizes)[tested].mean())
        # Wilson's interval, for the number of images that a plain mean would need to be as precise.
        n = float(tested.sum() ** 2 / (1 / sizes[tested]).sum())
        centre = (n * share + Z95**2 / 2) / (n + Z95**2)
        reach = Z95 * math.sqrt(n * share * (1 - share) + Z95**2 / 4) / (n + Z95**2)
        low, high = max(0, min(share, centre - reach)), min(1, max(share, centre + reach))
        return cls(100 * share, 100 * low, 100 * high, chance, int(sizes[tested].sum()), int((~tested).sum()))

    @property
    def near_chance(self) -> bool:
        """Whether the interval reaches down to guessing."""
        return self.low is not None and self.low <= self.chance

    def __str__(self) -> str:
        if self.accuracy is None:
            return (
                "The accuracy cannot be estimated: every class has one image, so none can be held out. "
                "The confidences are a rough guide only. Add a second image to each class."
            )
        text = (
            f"Expected accuracy: {self.accuracy:.0f}% (95% interval {self.low:.0f}% to {self.high:.0f}%), "
            f"by cross-validation on {self.n_tested} images. Chance is {self.chance:.0f}%."
        )
        if self.untested_classes:
            text += f" It leaves out the classes with one image ({self.untested_classes}), which cannot be tested."
        if self.near_chance:
            text += " This may be near chance: do not rely on the predictions before you have labelled more images."
        return text
