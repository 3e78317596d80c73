"""Figures of results: every accuracy with its interval, the published value and the chance level."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cdfsl_lib import store
from cdfsl_lib.study.names import dataset_title, model_titles
from cdfsl_lib.study.tables import limits, over_seeds

DOTS_PER_INCH = 90
AXIS_TITLES = {"unlabeled_ratio": "Share of the target used without labels", "gamma": "Weight of SSL, γ"}


class NotebookFigure(Figure):
    """Shows itself when it is a cell's value, and only then: pyplot does not know of it."""

    just_saved = b""  # so that a cell that saves and shows a figure draws it once

    def _repr_png_(self) -> bytes:
        if drawn := self.__dict__.pop("just_saved", b""):
            return drawn
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=DOTS_PER_INCH)
        return image.getvalue()


def use_style() -> None:
    # Dollar signs in users' class names are not mathematics.
    sns.set_theme(
        context="paper", style="whitegrid", palette="colorblind", font_scale=1.1, rc={"text.parse_math": False}
    )


def save_figure(figure: Figure, stem: Path) -> None:
    with store.atomic(stem.with_suffix(".png")) as scratch:
        figure.savefig(scratch, format="png", dpi=DOTS_PER_INCH)
        if isinstance(figure, NotebookFigure):
            figure.just_saved = scratch.read_bytes()
    figure.set_layout_engine("none")  # keep the layout just computed, which takes longer than the drawing
    with store.atomic(stem.with_suffix(".pdf")) as scratch:
        figure.savefig(scratch, format="pdf", metadata={"CreationDate": None})


def panels(
    count: int, title: str, per_row: int = 3, size: tuple[float, float] = (4.2, 3.2)
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels. With none, it says so."""
    columns, rows = max(1, min(count, per_row)), max(1, -(-count // per_row))
    figure = NotebookFigure(
        figsize=(max(6.5, columns * size[0]), rows * size[1] + 0.4 if count else 0.6), layout="constrained"
    )
    figure.suptitle(
        title if count else f"{title}: nothing to show with these parameters", x=0.01, ha="left", weight="bold"
    )
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def add_legend(figure: Figure, axes: Sequence[Axes]) -> None:
    entries = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    for ax in axes:
        if legend := ax.get_legend():
            legend.remove()
    if entries:
        figure.set_figwidth(figure.get_figwidth() + 0.6 + 0.075 * max(map(len, entries)))
        figure.legend(entries.values(), entries.keys(), loc="outside right center", frameon=False)


def _colours(names: pd.Series) -> dict[str, Any]:
    distinct = list(names.unique())
    return dict(
        zip(distinct, sns.color_palette("colorblind" if len(distinct) <= 10 else "husl", len(distinct)), strict=True)
    )


def _draw(ax: Axes, cells: pd.DataFrame, x: str, hue: str, colours: Mapping[str, Any]) -> None:
    for name, rows in cells.groupby(hue, sort=False):
        ax.errorbar(rows[x], rows["accuracy"], rows["ci95"], fmt="o", ms=4, color=colours[str(name)], label=name)
    if len(printed := cells.dropna(subset="published")):
        edges = printed[hue].map(colours).tolist()
        ax.scatter(printed[x], printed["published"], marker="D", s=22, facecolors="none", edgecolors=edges)
        ax.scatter([], [], marker="D", s=22, facecolors="none", edgecolors="gray", label="Published")
    ax.axhline(100 / cells["n_way"].iloc[0], color="gray", linestyle=":", label="Chance")
    ax.set(ylabel="Accuracy (%)")


def accuracy_figure(results: pd.DataFrame, title: str, ticks: Mapping[str, str] | None = None) -> Figure:
    """A panel for each shot, with the targets across. `ticks` orders and labels them."""
    cells = over_seeds(results)
    ticks = ticks or {target: dataset_title(target) for target in cells["target"]}
    cells = cells[cells["target"].isin(ticks) & (cells["accuracy"].notna() | cells["published"].notna())]
    colours = _colours(cells["model"])
    offsets = dict(zip(colours, np.linspace(-0.4, 0.4, len(colours) + 2)[1:-1], strict=True))
    cells = cells.assign(x=[list(ticks).index(row.target) + offsets[row.model] for row in cells.itertuples()])
    width = min(5.5, 1.6 + 0.8 * len(ticks))
    figure, axes = panels(cells["n_shot"].nunique(), title + limits(cells), int(12.5 // width), (width, 3.4))
    for ax, (n_shot, rows) in zip(axes, cells.groupby("n_shot"), strict=True):
        _draw(ax, rows, "x", "model", colours)
        ax.set(title=f"{n_shot}-shot", xlim=(-0.5, len(ticks) - 0.5))
        ax.set_xticks(range(len(ticks)), list(ticks.values()), rotation=30 * (len(ticks) > 5))
        ax.xaxis.grid(False)
    add_legend(figure, axes)
    return figure


def sweep_figure(results: pd.DataFrame, setting: str, baselines: pd.DataFrame, title: str) -> Figure:
    """A panel for each target and shot, with a numeric `setting` across and `baselines` as dashed lines."""
    cells, lines = (over_seeds(frame[frame["not_run"] == ""]) for frame in (results, baselines))
    cells = cells.assign(x=cells[setting].astype(float), curve=model_titles(cells.assign(**{setting: ""})))
    colours = _colours(pd.concat([cells["curve"], lines["model"]]))
    groups = cells.groupby(["target", "n_shot"], sort=False)
    figure, axes = panels(groups.ngroups, title + limits(cells), per_row=4, size=(3.6, 3.4))
    for ax, ((target, n_shot), rows) in zip(axes, groups, strict=True):
        sns.lineplot(rows, x="x", y="accuracy", hue="curve", palette=colours, errorbar=None, legend=False, ax=ax)
        _draw(ax, rows, "x", "curve", colours)
        for line in lines[(lines["target"] == target) & (lines["n_shot"] == n_shot)].itertuples():
            ax.axhline(line.accuracy, color=colours[line.model], linestyle="--", label=line.model)
        ax.set(title=f"{dataset_title(target)}, {n_shot}-shot", xlabel=AXIS_TITLES[setting], xticks=rows["x"].unique())
    add_legend(figure, axes)
    return figure


def domain_figure(points: pd.DataFrame, x: str, y: str, hue: str, title: str) -> Figure:
    """Targets as named points, with a panel for each body of evidence in `points`."""
    labels = {"similarity": "Domain similarity", "difficulty": "Few-shot difficulty", "gain": "Gain of SSL over SL"}
    points = points.dropna(subset=[x, y])
    colours = _colours(points[hue].sort_values())
    figure, axes = panels(points["evidence"].nunique(), title, per_row=2, size=(4.6, 3.4))
    for ax, (name, rows) in zip(axes, points.groupby("evidence", sort=False), strict=True):
        most = rows["n_shot"] == rows["n_shot"].max()
        if y == "gain":  # the only one that depends on the shot
            ax.errorbar(rows[x], rows[y], rows["gain_ci95"], fmt="none", color="gray", linewidth=1)
            ax.scatter(rows.loc[~most, x], rows.loc[~most, y], 10, rows.loc[~most, hue].map(colours).tolist())
            ax.axhline(0, color="gray", linestyle=":")
        rows = rows[most]
        sns.scatterplot(rows, x=x, y=y, hue=hue, palette=colours, s=45, ax=ax)
        places = rows[[x, y]].to_numpy(float)
        scaled = places / np.maximum(np.ptp(places, axis=0), 1e-9)
        for target, place, offsets in zip(rows["target"], places, scaled - scaled[:, None], strict=True):
            crowded = ((abs(offsets[:, 0]) < 0.25) & (offsets[:, 1] > 0) & (offsets[:, 1] < 0.09)).any()
            shift = (0, -11 if crowded else 5)  # below the point, if another is just above it
            ax.annotate(dataset_title(target), tuple(place), shift, textcoords="offset points", size=8, ha="center")
        ax.set(title=name, xlabel=labels[x], ylabel=labels[y])
        ax.margins(0.15)
    add_legend(figure, axes)
    return figure


def curves_figure(histories: Mapping[str, Mapping[str, Any]], title: str) -> Figure:
    """Loss and feature spread through training, for each named run."""
    figure, axes = panels(2 * bool(histories), title)
    for ax, (key, label) in zip(axes, [("loss", "Loss"), ("spread", "Feature spread (0 is collapse)")], strict=False):
        for name, history in histories.items():
            sns.lineplot(x=np.linspace(0, 100, len(history[key])), y=history[key], label=name, errorbar=None, ax=ax)
        ax.set(xlabel="Training done (%)", ylabel=label, ylim=(0, None))
    add_legend(figure, axes)
    return figure


def tsne_figure(maps: Mapping[str, Mapping[str, Any]], title: str, per_row: int = 4) -> Figure:
    figure, axes = panels(len(maps), title, per_row, size=(3.1, 3.1))
    for ax, (name, points) in zip(axes, maps.items(), strict=True):
        sns.scatterplot(points, x="x", y="y", hue="label", palette="tab10", s=9, linewidth=0, legend=False, ax=ax)
        ax.set(title=name, xticks=[], yticks=[], xlabel="", ylabel="")
    return figure


def episodes_figure(scores: Mapping[str, Any], chance: float, title: str) -> Figure:
    """How accuracy varies from one episode to the next."""
    figure, (ax,) = panels(1, title)
    for name, score in scores.items():
        sns.histplot(score.per_episode, binwidth=4, binrange=(0, 100), element="step", label=name, ax=ax)
    ax.axvline(chance, color="gray", linestyle=":", label="Chance")
    ax.set(xlabel="Accuracy of one episode (%)", ylabel="Episodes")
    add_legend(figure, [ax])
    return figure
