"""Differences between models that sat the same episodes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cdfsl_lib.metrics import Score, paired_difference
from cdfsl_lib.study.display import Table, Text
from cdfsl_lib.study.tables import in_brackets, interval_with_seeds, layout, limits, over_seeds


def paired(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Each model of `first` minus each like model of `second`: same backbone, and no other source or SSL method."""
    both = over_seeds(pd.concat([first, second], ignore_index=True).drop_duplicates("experiment"))
    both = both[both["not_run"] == ""]
    ours, theirs = (both[both["experiment"].isin(part["experiment"])] for part in (first, second))
    alike = ["target", "n_shot", "unlabeled_ratio", "split_seed"]
    alike += ["backbone"] * (not first["scheme"].eq("ours").any())  # our recipe brings its own
    rows = []
    for pair in ours.merge(theirs, on=alike, suffixes=("", "_2")).to_dict("records"):
        must_agree = ["source"] if pair["scheme"] in ("sl->msl+", "episodic") else ["source", "method"]
        if any(len({pair[name], pair[f"{name}_2"]} - {""}) > 1 for name in must_agree):
            continue
        difference = paired_difference(pair["score"], pair["score_2"])
        seeds = pair["seed_deviations"] - pair["seed_deviations_2"]
        name, printed = f"{pair['model']} minus {pair['model_2']}", pair["published"] - pair["published_2"]
        ci95 = interval_with_seeds(difference, seeds)
        rows.append((name, pair["target"], pair["n_shot"], difference.mean, ci95, printed, difference, seeds))
    return pd.DataFrame(
        rows, columns=["model", "target", "n_shot", "difference", "ci95", "published", "score", "seeds"]
    )


def difference_table(first: pd.DataFrame, second: pd.DataFrame, caption: str) -> Table:
    if (cells := paired(first, second)).empty:
        return Table(pd.DataFrame(), caption)
    data = cells.drop(columns=["score", "seeds"]).round(3)
    rows = cells.itertuples()
    cells["text"] = [f"{row.difference:+.2f} ± {row.ci95:.2f}{in_brackets(row.published, '+.2f')}" for row in rows]
    cells["clear"] = cells["difference"].abs() > cells["ci95"]
    note = "Points of accuracy, paired by episode, with the 95% interval."
    note += " Published differences are in brackets." * bool(cells["published"].notna().any())
    return Table(
        layout(cells, "text"),
        caption + limits(pd.concat([first, second])),
        [note],
        data,
        layout(cells, "clear").eq(True),
    )


def summary_of_differences(comparisons: Mapping[str, Sequence[pd.DataFrame]]) -> Text:
    """A sentence for each named pair of result tables, on the mean of all their paired differences."""
    sentences = []
    for name, (first, second) in comparisons.items():
        if (pairs := paired(first, second)).empty:
            sentences.append(f"{name}: not run.")
            continue
        mean = Score(np.mean([score.per_episode for score in pairs["score"]], axis=0))
        ci95 = interval_with_seeds(mean, np.mean(np.broadcast_arrays(*pairs["seeds"]), axis=0))
        reading = "no clear change" if abs(mean.mean) <= ci95 else "better" if mean.mean > 0 else "worse"
        sentences.append(f"{name}: {reading}, at {mean.mean:+.2f} ± {ci95:.2f} points.")
    return Text(*sentences)
