"""Figures of the data: samples, class sizes, augmented views and episodes."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from torch import Tensor

from cdfsl_lib.data.augment import augment
from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.pixels import PixelBatch, Pixels
from cdfsl_lib.data.resample import resize
from cdfsl_lib.samplers import Episodes
from cdfsl_lib.study.names import dataset_title
from cdfsl_lib.study.plots import panels

TILE, GAP = 64, 3


def may_show(name: str) -> bool:
    """Most benchmark sets are licensed for research only, and executed notebooks get shared."""
    return name not in CATALOG or CATALOG[name].may_show


def read_pixels(images: ImageSet, indices: ArrayLike) -> PixelBatch:
    chosen = images.subset(np.ravel(indices))
    return Pixels(chosen, 2 * TILE)[range(len(chosen))]


def mosaic(ax: Axes, tiles: Tensor, row_names: Sequence[str], title: str = "") -> None:
    """Draw (rows × columns, 3, TILE, TILE) images, row by row."""
    side, n_rows = TILE + GAP, len(row_names)
    framed = torch.nn.functional.pad(tiles, (0, GAP, 0, GAP), value=1).view(n_rows, -1, 3, side, side)
    ax.imshow(framed.permute(0, 3, 1, 4, 2).reshape(n_rows * side, -1, 3).clamp(0, 1))
    ax.set_yticks(side * (np.arange(n_rows) + 0.5), [name[:24] for name in row_names])
    ax.set(xticks=[], title=title, frame_on=False)
    ax.grid(False)


def samples_figure(sets: Mapping[str, ImageSet], title: str, n_classes: int = 3, n_images: int = 3) -> Figure:
    shown = {name: images for name, images in sets.items() if may_show(name)}
    figure, axes = panels(len(shown), title, size=(3.8, 2.6))
    for ax, (name, images) in zip(axes, shown.items(), strict=True):
        random, present = np.random.default_rng(0), np.unique(images.labels)
        classes = random.permutation(present)[:n_classes]
        members = [np.resize(random.permutation(np.flatnonzero(images.labels == each)), n_images) for each in classes]
        names = [images.classes[each] for each in classes]
        mosaic(ax, resize(read_pixels(images, members), TILE), names, dataset_title(name))
    return figure


def class_sizes_figure(sets: Mapping[str, ImageSet], title: str) -> Figure:
    figure, axes = panels(len(sets), title, per_row=4, size=(2.8, 2.1))
    for ax, (name, images) in zip(axes, sets.items(), strict=True):
        sizes = np.sort(np.bincount(images.labels))[::-1]
        ax.stairs(sizes, fill=True)
        ax.set(title=dataset_title(name) + " (partial)" * images.partial, xlabel="Class, by size", ylabel="Images")
    return figure


def views_figure(images: ImageSet, augmentations: Sequence[str], title: str, n_views: int = 9) -> Figure:
    """One image: a row of independent views for each augmentation, after the original."""
    figure, (ax,) = panels(1, title, size=(9, 0.9 * len(augmentations)))
    candidates, random = np.linspace(0, len(images) - 1, 24).astype(int), np.random.default_rng(0)
    liveliest = int(resize(read_pixels(images, candidates), TILE).std(dim=(2, 3)).mean(dim=1).argmax())
    copies = read_pixels(images, [candidates[liveliest]] * n_views)
    rows = [torch.cat([resize(copies, TILE)[:1], augment(copies, name, TILE, random)]) for name in augmentations]
    mosaic(ax, torch.cat(rows), augmentations)
    return figure


def episode_figure(images: ImageSet, episodes: Episodes, title: str, most: int = 6) -> Figure:
    """The first episode: a row for each class, with up to `most` support images and queries."""
    figure, axes = panels(2, title, size=(4.6, 3.2))
    names = [images.classes[images.labels[int(index)]] for index in episodes.support[0, :, 0]]
    for ax, indices, name in zip(axes, (episodes.support, episodes.query), ("Support", "Queries"), strict=True):
        mosaic(ax, resize(read_pixels(images, indices[0, :, :most]), TILE), names, name)
    return figure
