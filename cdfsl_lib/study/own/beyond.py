"""Our recipe against the paper's probe and its best cells, and what each version of it costs."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.evaluation import compute_features
from cdfsl_lib.extraction import compute_layers, extract
from cdfsl_lib.metrics import Score
from cdfsl_lib.models.ours.adaptation import Adaptation
from cdfsl_lib.models.ours.recipe import Extractor
from cdfsl_lib.study.differences import paired
from cdfsl_lib.study.display import Table
from cdfsl_lib.study.experiments import Experiment
from cdfsl_lib.study.names import dataset_title, model_titles
from cdfsl_lib.study.own.placement import ANCHORS, best_published
from cdfsl_lib.study.plots import add_legend, panels
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import limits, over_seeds
from cdfsl_lib.study.timings import remembered, seconds

TIMED_IMAGES = 32


def records_table(results: pd.DataFrame) -> Table:
    """Beside the highest figure that Oh et al. print for each target, with any scheme, source and backbone."""
    rows = {}
    for row in over_seeds(results[results["not_run"] == ""]).itertuples():
        original = getattr(CATALOG.get(row.target), "stands_in_for", None) or row.target
        if original in ANCHORS and row.n_shot in (1, 5) and row.n_way == 5:
            best, same_data = best_published(original, row.n_shot), original == row.target and not row.partial
            rows[dataset_title(row.target) + " †" * (not same_data), f"{row.n_shot}-shot"] = {
                "Ours": f"{row.accuracy:.2f} ± {row.ci95:.2f}",
                "The paper's best": f"{best['accuracy']:.2f} ± {best['ci95']:.2f}",
                "Lead": f"{row.accuracy - best['accuracy']:+.2f}",
                "Its scheme": model_titles(best.to_frame().T.assign(unlabeled_ratio=0.2)).iloc[0],
            }
    notes = ["† A partial copy or a stand-in: not the paper's test. A copy with smaller images is not its test either."]
    return Table(pd.DataFrame(rows).T, "Against the paper's best cells", notes)


def mean_differences(first: pd.DataFrame, second: pd.DataFrame, caption: str) -> Table:
    """Paired differences, averaged over the targets, with the least of them."""
    rows: dict[str, dict[str, str]] = {}
    for (model, n_shot), pairs in paired(first, second).groupby(["model", "n_shot"], sort=False):
        mean = Score(np.mean([each.per_episode for each in pairs["score"]], axis=0))
        worst = pairs.loc[pairs["difference"].idxmin()]
        rows.setdefault(str(model), {}).update(
            {
                f"{n_shot}-shot": f"{mean.mean:+.2f} ± {mean.ci95:.2f}",
                f"Least at {n_shot}": f"{worst['difference']:+.2f} ({dataset_title(worst['target'])})",
            }
        )
    note = "Points of accuracy, paired by episode and averaged over the targets, with the 95% interval."
    return Table(pd.DataFrame(rows).T, caption + limits(first), [note])


def minutes_for(study: Study, experiment: Experiment) -> float:
    """From files to features for the whole target. The networks are timed on a sample, and the adaptation in full."""
    workshop, hardware = study.workshop, study.workshop.hardware
    labeled, pool = workshop.labeled(experiment), workshop.images(experiment.target_part)
    sample = labeled.subset(range(min(TIMED_IMAGES, len(labeled))))

    def time_network(network: Extractor | None) -> dict[str, float]:
        if network:
            run = partial(compute_layers, network, Pixels(sample, experiment.recipe.decoded_side), hardware)
        else:
            model = workshop.model(experiment)
            run = partial(compute_features, workshop.backbone(model), sample, model.image_size, hardware)
        run()  # loads the weights and warms up
        return {"seconds": seconds(run) / len(sample)}

    def time_adaptation() -> dict[str, float]:
        parts = [extract(experiment.recipe, images, hardware) for images in (pool, labeled)]
        return {"seconds": seconds(lambda: Adaptation.fit(experiment.recipe, parts[0])(parts[1]))}

    def timed(measure: Callable[[], dict[str, float]], what: object) -> float:
        return remembered(study, measure, repr(what), labeled.identity)["seconds"]

    if experiment.scheme != "ours":
        return len(labeled) * timed(partial(time_network, None), experiment.backbone) / 60
    n_images = len(labeled) + len(pool) * experiment.recipe.whiten
    per_image = sum(timed(partial(time_network, network), network) for network in experiment.recipe.networks)
    return (n_images * per_image + timed(time_adaptation, experiment.recipe)) / 60


def cost_figure(study: Study, results: pd.DataFrame, title: str) -> Figure:
    """For one target: a panel for each shot, with each model's accuracy against its computing time."""
    cells = over_seeds(results[results["not_run"] == ""])
    cells["minutes"] = [minutes_for(study, experiment) for experiment in cells["experiment"]]
    figure, axes = panels(cells["n_shot"].nunique(), title + limits(cells), size=(4.2, 3.6))
    for ax, (n_shot, rows) in zip(axes, cells.groupby("n_shot"), strict=True):
        for row in rows.itertuples():
            ax.errorbar(row.minutes, row.accuracy, row.ci95, fmt="o" if row.scheme == "ours" else "s", label=row.model)
        target = rows["target"].iloc[0]
        if target in ANCHORS and n_shot in (1, 5):
            best = best_published(target, int(str(n_shot)))["accuracy"]
            ax.axhline(best, color="gray", linestyle="--", label="The paper's best, after GPU hours")
        ax.set(title=f"{dataset_title(target)}, {n_shot}-shot", xlabel="Minutes on this machine", ylabel="Accuracy (%)")
        ax.set_xlim(left=0)
    add_legend(figure, axes)
    return figure
