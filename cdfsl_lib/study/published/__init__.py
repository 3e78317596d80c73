"""The figures printed in Oh et al. (2022) and Yuan et al. (2022), as tidy tables.

Every number here is published, not computed. The `t3s_` functions have "Task-Level Self-Supervision for
Cross-Domain Few-Shot Learning" (AAAI 2022). The others have "Understanding Cross-Domain Few-Shot Learning
Based on Domain Similarity and Few-Shot Difficulty" (NeurIPS 2022). The `table` column holds the paper's table
number, or "O" for figures in the text of Appendix O. Slips stay as printed, and `notes()` explains them.
Each function returns a fresh copy, in which an empty text cell is "".
"""

from collections import defaultdict
from functools import cache
from importlib.resources import files

import pandas as pd

KEY = (
    "scheme",
    "method",
    "backbone",
    "source",
    "target",
    "augmentation",
    "gamma",
    "source_batch_size",
    "schedule",
    "split_seed",
    "n_shot",
)
"""The columns that identify one evaluation, whichever tables print it."""

_NUMERIC_TYPES = {
    **dict.fromkeys(("accuracy", "ci95", "emd", "similarity", "difficulty", "episodes"), "float64"),
    **dict.fromkeys(("split_seed", "n_shot", "n_classes", "n_images"), "int64"),
    "rank": "Int64",  # nullable, as Appendix O ranks nothing
}


@cache
def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(
            file,
            dtype=defaultdict(lambda: "str", _NUMERIC_TYPES),
            keep_default_na=False,
            na_values={column: [""] for column in _NUMERIC_TYPES},
        )


def accuracies() -> pd.DataFrame:
    """One row per printed 5-way accuracy (Tables 2, 3 and 7 to 27), with its 95% interval, in percent."""
    return _read("oh_accuracy.csv").copy()


def similarities() -> pd.DataFrame:
    """Domain similarity (Tables 5 and 6, Appendix O). Rank 1 is the most similar; only Table 5 has EMD."""
    return _read("oh_similarity.csv").copy()


def difficulties() -> pd.DataFrame:
    """Few-shot difficulty (Table 7, Appendix O). Rank 1 is the hardest."""
    return _read("oh_difficulty.csv").copy()


def datasets() -> pd.DataFrame:
    """Class and image counts (Table 4)."""
    return _read("oh_datasets.csv").copy()


def notes() -> pd.DataFrame:
    """Slips and caveats, including every key in the `note` column of `accuracies()`."""
    return _read("oh_notes.csv").copy()


def cells() -> pd.DataFrame:
    """One row per distinct `KEY`, with the `tables` that print it and the lowest-numbered one's values."""
    printed = accuracies().sort_values("table", key=pd.to_numeric, kind="stable")
    return printed.groupby(list(KEY), sort=False, as_index=False).agg(
        accuracy=("accuracy", "first"),
        ci95=("ci95", "first"),
        note=("note", "first"),
        tables=("table", ", ".join),
    )


def t3s_accuracies() -> pd.DataFrame:
    """Tables 1 to 5, in percent, with no intervals. `episodes` is Table 3's time to converge.

    Two typing slips in Table 1, "50.598" and "79.36 8", are read as 50.60 and 79.36.
    """
    return _read("t3s_accuracy.csv").copy()


@cache
def t3s_cell(method: str, ablation: str, target: str, n_shot: int, column: str = "accuracy") -> float:
    """NaN if no table has it."""
    key = ["method", "ablation", "target", "n_shot"]
    cells = _read("t3s_accuracy.csv")
    return float(cells.loc[(cells[key] == [method, ablation, target, n_shot]).all(axis=1), column].max())
