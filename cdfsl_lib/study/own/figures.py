"""Figures for a user's images: their place on the paper's map, the classifier's confusions and its doubts."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from cdfsl_lib.classifier.model import FewShotClassifier
from cdfsl_lib.data.resample import resize
from cdfsl_lib.study.own.placement import Coordinate, papers_map
from cdfsl_lib.study.own.reading import OwnImages
from cdfsl_lib.study.pictures import TILE, read_pixels
from cdfsl_lib.study.plots import domain_figure, panels

MOST_CLASSES, MOST_PICTURES, LONGEST_NAME = 30, 12, 20


def map_figure(similarity: Coordinate, difficulty: Coordinate | None) -> Figure:
    figure = domain_figure(
        papers_map().reset_index(), "similarity", "difficulty", "winner", "Your place on the paper's map"
    )
    ax = figure.axes[0]
    if difficulty:
        ax.errorbar(similarity.value, difficulty.value, difficulty.error, similarity.error, "k*", ms=14, elinewidth=0.8)
        ax.annotate("Yours", (similarity.value, difficulty.value), (-40, 7), textcoords="offset points", weight="bold")
    else:
        ax.axvspan(similarity.value - similarity.error, similarity.value + similarity.error, color="0.9", zorder=0)
        ax.set_xlabel("Domain similarity (yours is in the grey band)")
    return figure


def confusion_figure(classifier: FewShotClassifier) -> Figure:
    """Of the held-out predictions. With many classes, those that are confused most."""
    tested, images = ~np.isnan(classifier.held_out_[:, 0]), classifier.labelled_
    truth = np.unique(images.labels, return_inverse=True)[1]
    counts = np.zeros((len(classifier.classes_),) * 2, int)
    np.add.at(counts, (truth[tested], classifier.held_out_[tested].argmax(axis=1)), 1)
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:MOST_CLASSES])
    names, side = [name[:LONGEST_NAME] for name in classifier.classes_[kept]], 2.6 + 0.22 * len(kept)
    figure, axes = panels(int(tested.any()), "Held-out labelled images", size=(side + 1, side))
    for ax in axes:
        matrix = pd.DataFrame(counts[np.ix_(kept, kept)], names, names)
        sns.heatmap(
            matrix, annot=True, fmt="d", cmap="Blues", cbar=False, square=True, xticklabels=1, yticklabels=1, ax=ax
        )
        ax.set(xlabel="Predicted", ylabel="Labelled")
        ax.tick_params(axis="y", rotation=0)
    return figure


def doubts_figure(own: OwnImages, predictions: pd.DataFrame) -> Figure:
    if not own.may_show:
        return panels(0, "These pictures are licensed for research only")[0]
    images = own.new
    least = predictions.nsmallest(MOST_PICTURES, "confidence")
    figure, axes = panels(len(least), "The least certain predictions", per_row=6, size=(1.7, 1.9))
    pictures = resize(read_pixels(images, least.index), 2 * TILE).permute(0, 2, 3, 1).clamp(0, 1)
    for ax, picture, (index, row) in zip(axes, pictures, least.iterrows(), strict=True):
        ax.imshow(picture)
        ax.set_title(f"{row['label'][:LONGEST_NAME]}, {row['confidence']:.0%}", size=8)
        ax.set_xlabel(images.paths[index].name[-LONGEST_NAME:], size=7)
        ax.set(xticks=[], yticks=[])
    return figure
