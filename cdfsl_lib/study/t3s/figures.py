"""Figures of episodic methods: rankings, convergence, and what goes on inside one episode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor

from cdfsl_lib.study.names import dataset_title
from cdfsl_lib.study.pictures import TILE, mosaic
from cdfsl_lib.study.plots import add_legend, panels
from cdfsl_lib.study.tables import limits, over_seeds


def ranking_figure(results: pd.DataFrame, title: str, stressed: str = "T3S") -> Figure:
    """Models down, by their mean accuracy, with a panel for each target and a colour for each shot."""
    cells = over_seeds(results[results["not_run"] == ""])
    order = list(cells.groupby("model")["accuracy"].mean().sort_values().index)
    colours = dict(zip(sorted(set(cells["n_shot"])), sns.color_palette(), strict=False))
    figure, axes = panels(cells["target"].nunique(), title + limits(cells), 5, (2.5, 0.9 + 0.22 * len(order)))
    for place, (ax, (target, rows)) in enumerate(zip(axes, cells.groupby("target", sort=False), strict=True)):
        for n_shot, some in rows.groupby("n_shot"):
            heights, colour = some["model"].map(order.index), colours.get(n_shot)
            ax.errorbar(some["accuracy"], heights, xerr=some["ci95"], fmt="o", ms=4, c=colour, label=f"{n_shot}-shot")
            ax.plot(some["published"], heights, "D", ms=4, mfc="none", c=colour)
        if rows["published"].notna().any():
            ax.plot([], [], "D", ms=4, mfc="none", c="gray", label="Published")
        if stressed in order:
            ax.axhspan(order.index(stressed) - 0.5, order.index(stressed) + 0.5, color="0.93", zorder=0)
        ax.axvline(100 / rows["n_way"].iloc[0], color="gray", linestyle=":", label="Chance")
        ax.set_yticks(range(len(order)), order if place % 5 == 0 else [])
        ax.set(title=dataset_title(str(target)), xlabel="Accuracy (%)", ylim=(-0.6, len(order) - 0.4))
    add_legend(figure, axes)
    return figure


def convergence_figure(histories: Mapping[str, Mapping[str, Any]], title: str) -> Figure:
    figure, axes = panels(2 * bool(histories), title)
    for name, history in histories.items():
        axes[0].plot(np.linspace(0, history["episodes"], len(history["loss"])), history["loss"], label=name)
        checks = pd.DataFrame(history["validation"], columns=["episodes", "accuracy"])
        axes[1].plot(checks["episodes"], checks["accuracy"], "o-", ms=3)
    for ax, label in zip(axes, ["Training loss, Eq. 10", "Validation accuracy (%)"], strict=False):
        ax.set(xlabel="Episodes", ylabel=label)
    add_legend(figure, axes)
    return figure


def agreement_figure(agreements: Mapping[str, Mapping[str, Any]], title: str) -> Figure:
    """A dark diagonal means that the two views of a task are nearer to each other than to other tasks."""
    figure, axes = panels(len(agreements), title, per_row=4, size=(3.3, 3.4))
    for ax, (name, found) in zip(axes, agreements.items(), strict=True):
        distances = np.array(found["distances"])
        same, others = distances.diagonal().mean(), distances[~np.eye(len(distances), dtype=bool)].mean()
        sns.heatmap(distances, vmin=0, cmap="mako", square=True, xticklabels=False, yticklabels=False, ax=ax)
        subtitle = f"own view {same:.2g}, other tasks {others:.2g}\ncosines differ by {found['cosines']:.3f}"
        ax.set(title=f"{name}\n{subtitle}", xlabel="Tasks, second view", ylabel="Tasks, first view")
    return figure


def drift_figure(histories: Mapping[str, Mapping[str, Any]], title: str) -> Figure:
    """The paths of a few fixed tasks through training, on the plane that shows most of them in all panels."""
    paths = {name: np.array([check["subspaces"] for check in each["validation"]]) for name, each in histories.items()}
    paths = {name: path - path.mean(axis=2, keepdims=True) for name, path in paths.items() if len(path) > 1}
    figure, axes = panels(len(paths), title, per_row=4, size=(3.3, 3.3))
    if paths:
        points = np.concatenate([path.reshape(-1, path.shape[2]) for path in paths.values()])
        plane = np.linalg.svd(points - points.mean(axis=0), full_matrices=False).Vh[:2].T
    for ax, (name, path) in zip(axes, paths.items(), strict=True):
        for task in (path @ plane).swapaxes(0, 1):
            (line,) = ax.plot(*task.T, ".-")
            ax.plot(*task[-1], "*", ms=10, c=line.get_color())
        if ax is not axes[0]:
            ax.sharex(axes[0])
            ax.sharey(axes[0])
        drift = np.abs(np.diff(path, axis=0)).mean()
        ax.set(title=f"{name}\ncosines move by {drift:.3f} between checks", xticks=[], yticks=[])
    return figure


def views_figure(views: Mapping[str, Tensor], title: str) -> Figure:
    """Each view is (way, shot, 3, size, size), and gets a row for each of its classes."""
    figure, axes = panels(len(views), title, size=(3.4, 3.2))
    for ax, (name, view) in zip(axes, views.items(), strict=True):
        mosaic(ax, F.interpolate(view.flatten(0, 1), TILE, mode="bilinear"), [""] * len(view), name)
    return figure


def matrices_figure(
    matrices: Mapping[str, Tensor],
    title: str,
    across: str,
    down: str | Sequence[str],
    size: tuple[float, float] = (3.6, 3),
) -> Figure:
    """Heat maps on one colour scale. `down` names the axis, or each of its rows."""
    figure, axes = panels(len(matrices), title, size=size)
    low, high = (
        min(float(each.min()) for each in matrices.values()),
        max(float(each.max()) for each in matrices.values()),
    )
    for ax, (name, matrix) in zip(axes, matrices.items(), strict=True):
        rows = False if isinstance(down, str) else list(down)
        sns.heatmap(
            matrix, vmin=low, vmax=high, cmap="mako", xticklabels=False, yticklabels=rows, cbar=ax is axes[-1], ax=ax
        )
        ax.set(title=name, xlabel=across, ylabel=down if isinstance(down, str) else "")
        ax.tick_params(axis="y", rotation=0)
    return figure
