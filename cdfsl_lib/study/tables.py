"""Accuracy tables with the published figures beside them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.data.images import PAPER_RATIO
from cdfsl_lib.metrics import Score
from cdfsl_lib.study import published
from cdfsl_lib.study.display import Table
from cdfsl_lib.study.names import dataset_title, model_titles
from cdfsl_lib.study.results import CSV_COLUMNS


def over_seeds(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each model, target and shot. With several seeds the interval covers seeds as well as episodes."""
    rows = []
    cells = [replace(experiment, seed=0) for experiment in results["experiment"]]
    for _, runs in results.assign(model=model_titles(results), cell=cells).groupby("cell", sort=False):
        runs = runs.drop_duplicates("seed").sort_values("seed")
        deviations = (runs["accuracy"] - runs["accuracy"].mean()).to_numpy()
        row = runs.iloc[0].to_dict() | {"seed_deviations": deviations, "collapsed": runs["collapsed"].any()}
        if len(runs) > 1 and not row["not_run"]:
            score = Score(np.mean([each.per_episode for each in runs["score"]], axis=0), row["score"].episodes_identity)
            row |= {"score": score, "accuracy": score.mean, "ci95": interval_with_seeds(score, deviations)}
        rows.append(row)
    return pd.DataFrame(rows, columns=[*results.columns, "model", "seed_deviations"])


def interval_with_seeds(score: Score, deviations: NDArray[np.float64]) -> float:
    """The interval over episodes and Student's over the seeds' `deviations` from their mean, added in quadrature."""
    if (n := len(deviations)) == 1:
        return score.ci95
    return float(np.hypot(score.ci95, stdtrit(n - 1, 0.975) * deviations.std(ddof=1) / np.sqrt(n)))


def limits(cells: pd.DataFrame) -> str:
    """For a title: " (reduced, partial data)", or as much of that as holds."""
    marks = [text for flag, text in [("reduced", "reduced"), ("partial", "partial data")] if cells[flag].any()]
    return f" ({', '.join(marks)})" if marks else ""


def interval_note(cells: pd.DataFrame) -> str:
    first = cells.iloc[0]
    n_seeds = cells["seed_deviations"].map(len).max()
    seeds = f"and {n_seeds} training seeds" if n_seeds > 1 else "of one training seed, and does not cover other seeds"
    return (
        f"{first['n_way']}-way accuracy in percent. ± is the 95% interval over {first['n_episodes']} episodes {seeds}."
    )


def accuracy_table(results: pd.DataFrame, caption: str) -> Table:
    cells = over_seeds(results)
    if cells.empty:
        return Table(pd.DataFrame(), caption)
    cells["text"] = [_cell_text(row) for row in cells.to_dict("records")]
    cells["best"] = cells["accuracy"] == cells.groupby(["target", "n_shot"])["accuracy"].transform("max")
    data = results.assign(model=model_titles(results))[["model", *CSV_COLUMNS[1:], "not_run"]].round(3)
    return Table(layout(cells, "text"), caption, _notes(cells), data, layout(cells, "best").eq(True))


def published_table(tables: list[int], targets: list[str], methods: list[str]) -> Table:
    """Tables of the paper, cut to these targets and methods if it has any of them."""
    cells = published.accuracies()
    cells = cells[cells["table"].isin(map(str, tables))].assign(unlabeled_ratio=PAPER_RATIO)
    if cells["target"].isin(targets).any():
        cells = cells[cells["target"].isin(targets)]
    else:
        cells = cells[cells["target"].isin(["eurosat", "cars", "cub"])]  # one far from ImageNet, and two near
    if cells["method"].isin(methods).any():
        cells = cells[cells["method"].isin(["", *methods])]
    cells["model"] = model_titles(cells)
    cells["text"] = [f"{row.accuracy:.2f} ± {row.ci95:.2f}" for row in cells.itertuples()]
    caption = (
        f"Published in Table{'s' * (len(tables) > 1)} {' and '.join(map(str, tables))}, with ImageNet and ResNet18"
    )
    return Table(layout(cells, "text"), caption, _caveats(cells["note"]), cells.drop(columns="text"))


def in_brackets(value: float, spec: str = ".2f") -> str:
    return "" if np.isnan(value) else f" ({value:{spec}})"


def _cell_text(row: dict[str, Any]) -> str:
    marks = "†" * row["partial"] + "‡" * row["collapsed"]
    measured = "not run" if row["not_run"] else f"{row['accuracy']:.2f} ± {row['ci95']:.2f}{marks}"
    return measured + in_brackets(row["published"])


def layout(cells: pd.DataFrame, value: str) -> pd.DataFrame:
    """Models down and targets across, in their order of appearance. A single target has its shots across."""
    cells = cells.sort_values("n_shot", kind="stable")
    cells = cells.assign(shots=cells["n_shot"].astype(str) + "-shot")
    if cells["target"].nunique() == 1:
        down, across = ["model"], "shots"
    else:
        down, across = ["shots", "model"], "target"
    wide = cells.pivot(index=down, columns=across, values=value)
    wide = wide.reindex(index=cells.set_index(down).index.unique(), columns=cells[across].unique())
    title = dataset_title(cells["target"].iloc[0]) + ", " if across == "shots" else ""
    wide.columns = pd.Index(_distinct([title + name if title else dataset_title(name) for name in wide.columns]))
    return wide.rename_axis(index=[None] * len(down))


def _distinct(titles: list[str]) -> list[str]:
    """Two of a user's folders may have one name."""
    return [f"{title} {place + 1}" if titles.count(title) > 1 else title for place, title in enumerate(titles)]


def _caveats(keys: pd.Series) -> list[str]:
    notes = published.notes()
    return [f"On the published figures: {text}" for text in notes.loc[notes["note"].isin(keys), "text"]]


def _notes(cells: pd.DataFrame) -> list[str]:
    notes = [interval_note(cells) + " Published figures are in brackets." * bool(cells["published"].notna().any())]
    if len(reduced := cells[cells["reduced"]]):
        sizes = " or ".join(map(str, sorted(set(reduced["image_size"]))))
        epochs = reduced.loc[reduced["epochs"] > 0, "epochs"]
        span = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (epochs.min(), epochs.max())))
        which = "Reduced runs" if len(reduced) == (cells["not_run"] == "").sum() else "Some runs are reduced"
        length = f", {span} epochs in the last stage" if len(epochs) else ""
        if (cells["scheme"] == "episodic").all():
            notes.append(
                f"{which}: {sizes} px, and a short training from one shared trunk. The published rows are of far "
                "longer runs, and mix backbones, image sizes and protocols."
            )
        else:
            notes.append(f"{which}: {sizes} px{length}. The paper uses 224 px, 1,000 epochs and 600 episodes.")
    if cells["transductive"].any():
        notes.append("* Transductive: the prediction for a query depends on the other queries.")
    if cells["partial"].any():
        notes.append("† Uses a partial copy of a dataset.")
    if cells["collapsed"].any():
        notes.append("‡ The features collapsed in training.")
    for target, rows in cells.groupby("target", sort=False):
        title = dataset_title(str(target))
        is_t3s_own = str(target).endswith("_tseng") and (rows["scheme"] == "episodic").all()
        if not is_t3s_own and (original := getattr(CATALOG.get(str(target)), "stands_in_for", None)):
            notes.append(f"{title} stands in for {dataset_title(original)}.")
        if (n_query := rows["n_query"].iloc[0]) < cells["n_query"].max():
            notes.append(f"{title} has {n_query} queries per class.")
        for n_shot, names in rows.loc[rows["left_out"] != "", ["n_shot", "left_out"]].drop_duplicates().to_numpy():
            notes.append(f"{title}, {n_shot}-shot, leaves out these small classes: {names}.")
    notes += [f"Not run: {reason}" for reason in cells["not_run"].unique() if reason]
    return notes + _caveats(cells["published_note"])
