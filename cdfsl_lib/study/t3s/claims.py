"""The claims of Yuan et al. as tests. Each gives an effect that is positive if the claim holds."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from cdfsl_lib.study import published
from cdfsl_lib.study.evidence import Case, Draws, Evidence, Observation, differences, mean_effect, redrawn
from cdfsl_lib.study.names import FULL_T3S
from cdfsl_lib.study.tables import limits, over_seeds

HOME = "mini_imagenet_test"  # the name under which evidence holds the source's own test classes
INSTANCE_LEVEL = ("bf3s", "infomax", "rotation", "jigsaw")


def _evidence(origin: str, cells: pd.DataFrame, draws: Sequence[Draws]) -> Evidence:
    keys = cells.assign(scheme="episodic")[["scheme", "method", "ablation", "target", "n_shot"]]
    return Evidence(origin, "", "", dict(zip(keys.itertuples(index=False, name=None), draws, strict=True)))


def published_body(tables: Sequence[int]) -> Evidence:
    """The paper's figures count as exact, since it gives no intervals."""
    printed = published.t3s_accuracies()
    printed = printed[printed["table"].isin(map(str, tables))]
    return _evidence("Published", printed, [np.full(2, value) for value in printed["accuracy"]])


def bodies_of_evidence(tables: Sequence[int], results: pd.DataFrame, source_test: str = "") -> list[Evidence]:
    """The paper's tables, and then this run."""
    cells = over_seeds(results[results["not_run"] == ""])
    return [
        published_body(tables),
        _evidence(f"This run{limits(cells)}", cells.replace({"target": {source_test: HOME}}), redrawn(cells)),
    ]


def _abroad(evidence: Evidence, method: str, ablation: str = "") -> dict[Case, Draws]:
    return {case: draws for case, draws in evidence.accuracies("episodic", method, ablation).items() if case[0] != HOME}


def _others(evidence: Evidence, case: Case, without: Sequence[str] = ("t3s",)) -> list[Draws]:
    methods = [method for method in evidence.methods("episodic") if method not in without]
    return [found[case] for method in methods if case in (found := _abroad(evidence, method))]


def _leads(evidence: Evidence) -> dict[Case, Draws]:
    """T3S minus the best of the others."""
    ours = _abroad(evidence, "t3s", FULL_T3S)
    return {case: ours[case] - np.max(others, axis=0) for case in ours if (others := _others(evidence, case))}


def lead(evidence: Evidence) -> Draws | None:
    return mean_effect(_leads(evidence).values())


def lead_grows_with_shots(evidence: Evidence) -> Draws | None:
    leads = _leads(evidence)
    return mean_effect(
        leads[target, 5] - leads[target, 1] for target, shot in leads if shot == 5 and (target, 1) in leads
    )


def baseline_over_median(evidence: Evidence) -> Draws | None:
    return mean_effect(
        draws - np.median(others, axis=0)
        for case, draws in _abroad(evidence, "baseline").items()
        if (others := _others(evidence, case, without=("t3s", "baseline", "baseline++")))
    )


def smallest_drop(evidence: Evidence) -> Draws | None:
    drops = {}
    for method in evidence.methods("episodic"):
        cells = evidence.accuracies("episodic", method, FULL_T3S * (method == "t3s"))
        pairs = [
            cells[HOME, shot] - cells[target, shot]
            for target, shot in cells
            if target != HOME and (HOME, shot) in cells
        ]
        if pairs:
            drops[method] = np.mean(pairs, axis=0)
    ours = drops.pop("t3s", None)
    return None if ours is None or not drops else np.min(list(drops.values()), axis=0) - ours


def gain_of(*pairs: tuple[tuple[str, str], tuple[str, str]]) -> Callable[[Evidence], Draws | None]:
    """The mean of the first model minus the second, over the pairs. A model is a method and an ablation."""
    return lambda evidence: mean_effect(
        each for first, second in pairs for each in differences(_abroad(evidence, *first), _abroad(evidence, *second))
    )


CLAIMS = {
    "T1": Observation("T3S is the most accurate across domains", "T3S − the best other method, cell by cell", lead),
    "T2": Observation("Its lead is larger at five shots than at one", "the lead at 5 − at 1", lead_grows_with_shots),
    "T3": Observation(
        "Most few-shot methods trail the Baseline across domains",
        "Baseline − the median of the others",
        baseline_over_median,
    ),
    "T4": Observation("T3S loses least in a new domain", "the smallest other drop − T3S's drop", smallest_drop),
    "T5": Observation(
        "Task-level self-supervision transfers better than instance-level",
        "T3S − BF3S, InfoMax, Rotation and Jigsaw, averaged",
        gain_of(*((("t3s", FULL_T3S), (method, "")) for method in INSTANCE_LEVEL)),
    ),
    "T6": Observation(
        "The metric loss helps any encoder",
        "with Lm − without, over MatchingNet, LGM-Net and HAE",
        gain_of(*(((method, "Lm"), (method, "")) for method in ("matchingnet", "lgm", "t3s"))),
    ),
    "T7": Observation(
        "Permuting the classes helps", "HAE + CP + Lm − HAE + Lm", gain_of((("t3s", "CP + Lm"), ("t3s", "Lm")))
    ),
    "T8": Observation(
        "The consistency loss helps", "T3S − HAE + CP + Lm", gain_of((("t3s", FULL_T3S), ("t3s", "CP + Lm")))
    ),
    "T9": Observation(
        "A 3D context beats an average",
        "HAE − LGM-Net, both without and with Lm",
        gain_of((("t3s", ""), ("lgm", "")), (("t3s", "Lm"), ("lgm", "Lm"))),
    ),
    "T10": Observation("T3S is best when the criterion is hidden", "T3S − the best other method, by criterion", lead),
}
