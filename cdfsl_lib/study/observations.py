"""The six observations of Oh et al. as effects that are positive if they hold, and the verdicts on both papers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from cdfsl_lib.study.display import Table, Text
from cdfsl_lib.study.evidence import (
    Draws,
    Evidence,
    Observation,
    differences,
    interval,
    mean_effect,
    safe_gain,
    similarity_group,
)
from cdfsl_lib.study.t3s.claims import CLAIMS


def _by_target(evidence: Evidence, effect: Callable[[Draws, Draws], Draws]) -> dict[str, Draws]:
    """An effect of SL and SSL, averaged over the shots."""
    effects: dict[str, list[Draws]] = {}
    for (target, _), pair in evidence.sl_and_ssl.items():
        effects.setdefault(target, []).append(effect(*pair))
    return {target: np.mean(listed, axis=0) for target, listed in effects.items()}


def ssl_over_sl(evidence: Evidence) -> Draws | None:
    leads = _by_target(evidence, lambda sl, ssl: ssl - sl)
    return mean_effect(lead for target, lead in leads.items() if similarity_group(target) != "large")


def strong_over_base(evidence: Evidence) -> Draws | None:
    return mean_effect(
        difference
        for method in evidence.methods("ssl")
        for difference in differences(evidence.accuracies("ssl", method), evidence.accuracies("ssl", method, "base"))
    )


def largest_reversal(evidence: Evidence) -> Draws | None:
    leads, similarity = _by_target(evidence, lambda sl, ssl: sl - ssl), evidence.similarity
    pairs = permutations([target for target in leads if target in similarity], 2)
    reversals = np.array([leads[far] - leads[near] for far, near in pairs if similarity[far] < similarity[near]])
    if not len(reversals):
        return None
    # The largest of many differences is large by luck alone, so its interval covers all the pairs at once.
    luck = reversals - reversals[:, :1]
    return reversals[:, 0].max() + luck[abs(luck).argmax(axis=0), np.arange(luck.shape[1])]


def gain_by_similarity(evidence: Evidence) -> Draws | None:
    gains = _by_target(evidence, safe_gain)
    small, large = (
        mean_effect(gains[each] for each in gains if similarity_group(each) == side) for side in ("small", "large")
    )
    return None if small is None or large is None else small - large


def gain_by_difficulty(evidence: Evidence) -> Draws | None:
    gains, covariance, variance = _by_target(evidence, safe_gain), [], 0.0
    for group in ("small", "large"):
        targets = [each for each in gains if similarity_group(each) == group and each in evidence.difficulty]
        if targets:
            ease = -np.array([evidence.difficulty[target] for target in targets])
            ease -= ease.mean()
            covariance.append(ease @ np.array([gains[target] for target in targets]))
            variance += ease @ ease
    return 0.1 * np.sum(covariance, axis=0) / variance if variance else None


def synergy(evidence: Evidence) -> Draws | None:
    sl, cases = evidence.sl, []
    for method in evidence.methods("msl"):
        ssl = evidence.accuracies("ssl", method)
        for case, msl in evidence.accuracies("msl", method).items():
            if case in sl and case in ssl:
                cases.append((abs(sl[case][0] - ssl[case][0]), msl - np.maximum(sl[case], ssl[case])))
    cases.sort(key=lambda case: case[0])
    return mean_effect(effect for _, effect in cases[: (len(cases) + 1) // 2])


def second_stage(evidence: Evidence) -> Draws | None:
    return mean_effect(
        difference
        for scheme in ("ssl", "msl")
        for method in evidence.methods(scheme)
        for difference in differences(evidence.accuracies(f"sl->{scheme}", method), evidence.accuracies(scheme, method))
    )


OBSERVATIONS = {
    "4.1": Observation(
        "SSL on the target beats SL on the source",
        "SSL − SL on the targets not known to be similar to the source",
        ssl_over_sl,
    ),
    "4.2": Observation(
        "Strong augmentation helps SSL",
        "strong − base, over SSL methods and targets",
        strong_over_base,
        uses_source=False,
    ),
    "5.1": Observation(
        "SL does not consistently profit from similarity",
        "the largest fall in SL's lead from a less similar target to a more similar one",
        largest_reversal,
    ),
    "5.2a": Observation(
        "SSL gains more on dissimilar targets", "mean gain, dissimilar − similar targets", gain_by_similarity, "gain"
    ),
    "5.2b": Observation(
        "SSL gains more on easy targets",
        "the rise in gain for 0.1 less difficulty, within each similarity group",
        gain_by_difficulty,
        "gain",
    ),
    "6.1": Observation(
        "SL and SSL work together when they are about equally good",
        "MSL − the better of SL and SSL, in the half of the cases where those two are closest",
        synergy,
    ),
    "6.2": Observation("Two stages beat one", "SL → SSL − SSL and SL → MSL − MSL, averaged", second_stage),
}
TESTS = OBSERVATIONS | CLAIMS


def judge(numbers: Sequence[str], bodies: Sequence[Evidence]) -> pd.DataFrame:
    """Supported if the effect's 95% interval is above zero, contradicted if it is below, and else inconclusive."""
    rows = []
    for number in numbers:
        # Two sources with one backbone share their SSL runs, which must not count twice.
        listed = bodies if TESTS[number].uses_source else [replace(body, source="") for body in bodies]
        for body in {body.name: body for body in listed}.values():
            if (draws := TESTS[number].effect(body)) is None:
                rows.append((number, body.name, "not tested", np.nan, np.nan, np.nan))
                continue
            low, high = interval(draws)
            verdict = "supported" if low > 0 else "contradicted" if high < 0 else "inconclusive"
            rows.append((number, body.name, verdict, draws[0], low, high))
    return pd.DataFrame(rows, columns=["observation", "evidence", "verdict", "effect", "low", "high"])


def effect_text(row: pd.Series) -> str:
    unit = TESTS[row["observation"]].unit
    span = f" [{row['low']:+.2f}, {row['high']:+.2f}]" * bool(row["low"] != row["high"])
    return "" if pd.isna(row["effect"]) else f"{row['effect']:+.2f} {unit}{span}"


def verdict_table(verdicts: pd.DataFrame, seeds: Sequence[int]) -> Table:
    cells = verdicts.assign(Verdict=verdicts["verdict"], Effect=verdicts.apply(effect_text, axis=1))
    cells = cells.set_index(["observation", "evidence"]).rename_axis([None, None])[["Verdict", "Effect"]]
    notes = [f"{n}: {TESTS[n].claim}. Effect: {TESTS[n].test}." for n in verdicts["observation"].unique()]
    covered = f"episodes and its {len(seeds)} training seeds" if len(seeds) > 1 else "episodes, not training seeds"
    theirs = "the paper gives none" if verdicts["observation"].isin(CLAIMS).all() else "the paper's cover episodes"
    notes.append(f"95% intervals. This run's cover {covered}; {theirs}. None covers other targets.")
    return Table(cells, "Verdicts", notes, verdicts.round(3))


def conclusions(verdicts: pd.DataFrame) -> Text:
    """A sentence for each observation, which stays true whatever the parameters."""
    sentences = []
    for number, rows in verdicts.groupby("observation", sort=False):
        ours = rows["evidence"].str.startswith("This run")
        supported = (rows.loc[~ours, "verdict"] == "supported").sum()
        parts = [f"The paper's own numbers support it for {supported} of its {(~ours).sum()} settings."]
        if number in CLAIMS:
            parts = [f"The paper's own numbers {'support' if supported else 'do not support'} it."]
        for _, row in rows[ours].iterrows():
            effect = f", at {text}" if (text := effect_text(row)) else ", for lack of the experiments that it needs"
            parts.append(f"{row['evidence']}: {row['verdict']}{effect}.")
        name = f"Observation {number}" if number in OBSERVATIONS else number
        sentences.append(f"{name} claims: “{TESTS[str(number)].claim}.” {' '.join(parts)}")
    return Text(*sentences)
