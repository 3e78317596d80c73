"""The five tables of T3S, measured beside published."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.metrics import Score
from cdfsl_lib.models.episodic.files import method_class
from cdfsl_lib.study import published
from cdfsl_lib.study.display import Table
from cdfsl_lib.study.domains import one_per_model
from cdfsl_lib.study.experiments import Model
from cdfsl_lib.study.names import dataset_title, episodic_title
from cdfsl_lib.study.results import T3S_SOURCE
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import accuracy_table, in_brackets, layout, limits, over_seeds
from cdfsl_lib.training.episodic.batches import Course

CONVERGED_WITHIN = 0.5  # points of the best validation accuracy


def beside_originals(results: pd.DataFrame) -> pd.DataFrame:
    """A stand-in such as MiniPlaces takes the published figures of the set that it stands in for."""

    def figure(row: Any) -> float:
        original = getattr(CATALOG.get(row.target), "stands_in_for", None)
        if row.source != T3S_SOURCE or row.n_way != 5 or not original or row.target.endswith("_tseng"):
            return row.published
        return published.t3s_cell(row.method, row.ablation, f"{original}_tseng", row.n_shot)

    return results.assign(published=[figure(row) for row in results.itertuples()])


def published_table(number: int) -> Table:
    cells = published.t3s_accuracies().query("table == @name", local_dict={"name": str(number)})
    titles = [episodic_title(row.method, row.ablation) for row in cells.itertuples()]
    cells = cells.assign(model=titles, text=cells["accuracy"].map("{:.2f}".format))
    notes = ["Accuracy in percent. The paper gives no intervals, and its rows mix backbones and protocols."]
    return Table(layout(cells, "text"), f"Published in Table {number}", notes, cells.drop(columns="text"))


def drop_table(at_home: pd.DataFrame, abroad: pd.DataFrame, caption: str) -> Table:
    """Table 2: each model on the source's test classes and on another domain, and what it loses between them."""
    home, away = (over_seeds(part[part["not_run"] == ""]) for part in (at_home, abroad))
    both = home.merge(away, on="model", suffixes=("", "_away"))
    if both.empty:
        return Table(pd.DataFrame(), caption)
    both["drop"], both["drop_ci95"] = (
        both["accuracy"] - both["accuracy_away"],
        np.hypot(both["ci95"], both["ci95_away"]),
    )
    both["published_drop"] = both["published"] - both["published_away"]
    columns = {
        dataset_title(both["target"].iloc[0]): ["accuracy", "ci95", "published"],
        dataset_title(both["target_away"].iloc[0]): ["accuracy_away", "ci95_away", "published_away"],
        "Drop": ["drop", "drop_ci95", "published_drop"],
    }
    cells = {
        title: [f"{value:.2f} ± {ci95:.2f}{in_brackets(printed)}" for value, ci95, printed in both[names].to_numpy()]
        for title, names in columns.items()
    }
    note = (
        f"{both['n_shot'].iloc[0]}-shot accuracy in percent, and the drop in points. Published figures are in brackets."
    )
    data = both[["model", *(name for names in columns.values() for name in names)]].round(3)
    return Table(
        pd.DataFrame(cells, index=list(both["model"])), caption + limits(pd.concat([home, away])), [note], data
    )


def cost_table(study: Study, results: pd.DataFrame) -> Table:
    rows, workshop = {}, study.workshop

    def count(model: Model) -> dict[str, int]:
        trained = workshop.trained(model)
        return {"weights": sum(map(torch.numel, set(trained.parameters()) - set(trained.backbone.parameters())))}

    for title, experiment in one_per_model(results.assign(target="")).items():
        model = workshop.model(experiment)
        course = Course(method_class(experiment.method), model.episodic_stage.options)
        history, cached = workshop.history(model), course.n_cached * course.options.episodes_per_step
        rows[title] = {
            "Own weights": f"{workshop.summary(partial(count, model), model, 'weights')['weights']:,}",
            "Episodes on cached maps": f"{cached:,}",
            "Episodes on images": f"{history['episodes'] - cached:,}",
            "Passes through the trunk": f"{(course.n_steps - course.n_cached) * course.passes_per_step:,.0f}",
            "Kept after": f"{best_check(history)['episodes']:,}" if history["validation"] else "the last",
        }
    notes = [
        "All on top of the shared trunk. A plain batch of as many images counts as an episode. The last column is the "
        "number of episodes at which validation chose the weights. Notebook 30 has each method's time in seconds."
    ]
    return Table(pd.DataFrame(rows).T, "What each method was given", notes)


def best_check(history: Mapping[str, Any]) -> Mapping[str, Any]:
    """The check whose weights were kept."""
    eligible = [check for check in history["validation"] if check["episodes"] > history["warm_up"]]
    return max(eligible, key=lambda check: check["accuracy"])


def convergence_table(study: Study, results: pd.DataFrame) -> Table:
    """The last column of Table 3."""
    rows = {}
    for row in over_seeds(results[results["not_run"] == ""]).drop_duplicates("model").itertuples():
        if checks := (history := study.workshop.history(study.workshop.model(row.experiment)))["validation"]:
            best, printed = (
                best_check(history)["accuracy"],
                published.t3s_cell(row.method, row.ablation, "cub_tseng", 5, "episodes"),
            )
            first = next(check["episodes"] for check in checks if check["accuracy"] >= best - CONVERGED_WITHIN)
            rows[row.model] = {
                "Best after the warm-up": f"{best:.2f}",
                "Episodes": f"{first:,}{in_brackets(printed, ',.0f')}",
            }
    note = (
        f"The first check within {CONVERGED_WITHIN} points of the run's best after its warm-up, for one seed. "
        "The paper's counts, in brackets, are of far longer runs, and it does not say how it judged them."
    )
    return Table(pd.DataFrame(rows).T, "Episodes to converge (Table 3, last column)", [note])


def criteria_table(results: pd.DataFrame, caption: str) -> Table:
    """Table 5: a column for each criterion, and one for all episodes together."""
    table, cells = accuracy_table(results, caption), over_seeds(results[results["not_run"] == ""])
    if cells.empty:
        return table
    criteria = cells.drop_duplicates("target")
    text = cells.assign(text=[f"{row.accuracy:.2f} ± {row.ci95:.2f}" for row in cells.itertuples()])
    wide = text.pivot(index="model", columns="target", values="text").reindex(cells["model"].unique())[
        criteria["target"]
    ]
    wide.columns = pd.Index([f"{row.target.rpartition(': ')[2]} ({row.n_way}-way)" for row in criteria.itertuples()])
    pooled = [
        Score(np.concatenate([each.per_episode for each in rows["score"]]))
        for _, rows in cells.groupby("model", sort=False)
    ]
    wide["All episodes"] = [f"{score.mean:.2f} ± {score.ci95:.2f}" for score in pooled]
    chance = 100 / criteria["n_way"]
    wide.loc["Chance"] = [f"{value:.2f}" for value in (*chance, np.average(chance, weights=criteria["n_episodes"]))]
    counts = ", ".join(map(str, criteria["n_episodes"]))
    note = (
        f"{cells['n_shot'].iloc[0]}-shot accuracy in percent, with 95% intervals. The criteria drew {counts} episodes."
    )
    return Table(wide.rename_axis(None), caption, [note, *table.notes.paragraphs[1:]], table.data)
