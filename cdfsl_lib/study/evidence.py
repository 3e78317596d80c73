"""Accuracies with their uncertainty, in one form whether they are published or measured, for the tests to read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.data.images import PAPER_RATIO, PAPER_SEED
from cdfsl_lib.metrics import Z95, gain, similarity_at
from cdfsl_lib.study import published
from cdfsl_lib.study.names import setup_title
from cdfsl_lib.study.tables import limits, over_seeds
from cdfsl_lib.training.config import PAPER_GAMMA

N_DRAWS = 2000
PAPER_SETUPS = {"imagenet": "resnet18", "tiered_imagenet": "resnet18", "mini_imagenet": "resnet10"}
PAPER_TABLES = ("2", "9", "13", "14", "15", "16", "17", "18")  # the eight targets at 1 and 5 shots
DIFFICULTY_SHOT = 5

# Element 0 is the value itself; the rest are what it might have been. Arithmetic on draws carries the interval along.
Draws = NDArray[np.float64]
Case = tuple[str, int]  # target and shot


@dataclass(frozen=True)
class Evidence:
    """The accuracies of one source and backbone, with each target's similarity and difficulty where known."""

    origin: str
    source: str
    backbone: str
    cells: Mapping[tuple[str, str, str, str, int], Draws]  # by scheme, method, augmentation, target and shot
    similarity: Mapping[str, float] = field(default_factory=dict)
    difficulty: Mapping[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.origin}, {setup_title(self.source, self.backbone)}".removesuffix(", ")

    def accuracies(self, scheme: str, method: str = "", augmentation: str = "strong") -> dict[Case, Draws]:
        wanted = (scheme, method, augmentation)
        return {key[3:]: draws for key, draws in self.cells.items() if key[:3] == wanted}

    def methods(self, scheme: str) -> list[str]:
        return list(dict.fromkeys(key[1] for key in self.cells if key[0] == scheme))

    @property
    def sl(self) -> dict[Case, Draws]:
        """With strong augmentation, except for the public ImageNet weights."""
        return self.accuracies("sl") or self.accuracies("sl", augmentation="base")

    @property
    def sl_and_ssl(self) -> dict[Case, tuple[Draws, Draws]]:
        """SSL as Section 5 chooses it: SimCLR, but BYOL on ChestX. A run without SimCLR uses its first method."""
        method = min(self.methods("ssl"), key=lambda name: name != "simclr", default="")
        byol = {case: draws for case, draws in self.accuracies("ssl", "byol").items() if case[0] == "chestx"}
        sl, ssl = self.sl, self.accuracies("ssl", method) | byol
        return {case: (sl[case], ssl[case]) for case in sl if case in ssl}


@dataclass(frozen=True)
class Observation:
    claim: str
    test: str
    effect: Callable[[Evidence], Draws | None]
    unit: str = "points"
    uses_source: bool = True


def mean_effect(effects: Iterable[Draws]) -> Draws | None:
    listed = list(effects)
    return np.mean(listed, axis=0) if listed else None


def differences(first: dict[Case, Draws], second: dict[Case, Draws]) -> list[Draws]:
    return [first[case] - second[case] for case in first if case in second]


def interval(draws: Draws) -> NDArray[np.float64]:
    """The low and high ends of the 95% interval."""
    return np.percentile(draws[1:], [2.5, 97.5])


def similarity_group(target: str) -> str | None:
    return CATALOG[target].similarity_group if target in CATALOG else None


def _evidence(
    origin: str, cells: pd.DataFrame, setups: Mapping[str, str], similarity: pd.DataFrame, difficulty: pd.DataFrame
) -> list[Evidence]:
    bodies = []
    for source, backbone in setups.items():
        own = cells[(cells["backbone"] == backbone) & cells["source"].isin([source, ""])]
        keys = own[["scheme", "method", "augmentation", "target", "n_shot"]].itertuples(index=False, name=None)
        near = similarity[similarity["source"] == source].drop_duplicates("target")  # by the first extractor
        hard = difficulty[difficulty["backbone"] == backbone]
        hard = hard.iloc[np.argsort(abs(hard["n_shot"] - DIFFICULTY_SHOT), kind="stable")].drop_duplicates("target")
        bodies.append(
            Evidence(
                origin,
                source,
                backbone,
                dict(zip(keys, own["draws"], strict=True)),
                dict(zip(near["target"], near["similarity"], strict=True)),
                dict(zip(hard["target"], hard["difficulty"], strict=True)),
            )
        )
    return bodies


def published_evidence() -> list[Evidence]:
    """The paper gives no episodes to pair, so its cells count as independent and normal."""
    cells = published.accuracies()
    cells = cells[cells["table"].isin(PAPER_TABLES)].drop_duplicates(list(published.KEY))
    noise = np.random.default_rng(0).standard_normal((len(cells), N_DRAWS + 1))
    noise[:, 0] = 0
    draws = cells[["accuracy"]].to_numpy() + noise * cells[["ci95"]].to_numpy() / Z95
    similarity = published.similarities().dropna(subset="emd")
    similarity = similarity.assign(similarity=similarity_at(similarity["emd"]))  # the printed three digits have ties
    return _evidence("Published", cells.assign(draws=list(draws)), PAPER_SETUPS, similarity, published.difficulties())


@lru_cache(maxsize=8)
def _redraws(n_episodes: int, n_seeds: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Weights that resample the episodes, and weights that turn seeds' deviations into Student's error of the mean."""
    random = np.random.default_rng(0)
    counts = random.multinomial(n_episodes, np.full(n_episodes, 1 / n_episodes), N_DRAWS + 1)
    by_seed = random.standard_normal((N_DRAWS + 1, n_seeds))
    by_seed /= np.sqrt(n_seeds * random.chisquare(max(1, n_seeds - 1), (N_DRAWS + 1, 1)))
    counts[0], by_seed[0] = 1, 0
    return counts / n_episodes, by_seed


def redrawn(cells: pd.DataFrame) -> list[Draws]:
    """Every cell is redrawn with the same episodes and seeds, so any effect made of cells stays paired."""
    draws = []
    for row in cells.itertuples():
        by_episode, by_seed = _redraws(row.n_episodes, len(row.seed_deviations))
        draws.append(by_episode @ row.score.per_episode + by_seed @ row.seed_deviations)
    return draws


def measured_evidence(
    results: pd.DataFrame,
    sources: Mapping[str, str],
    similarity: pd.DataFrame | None = None,
    difficulty: pd.DataFrame | None = None,
) -> list[Evidence]:
    split = (results["unlabeled_ratio"] == PAPER_RATIO) & (results["split_seed"] == PAPER_SEED)
    standard = split & (results["schedule"] == "standard") & results["gamma"].isin(["", str(PAPER_GAMMA)])
    cells = over_seeds(results[standard & (results["not_run"] == "")])
    return _evidence(
        f"This run{limits(cells)}",
        cells.assign(draws=redrawn(cells)),
        sources,
        published.similarities()[:0] if similarity is None else similarity,
        published.difficulties()[:0] if difficulty is None else difficulty,
    )


def safe_gain(sl: Draws, ssl: Draws) -> Draws:
    """The gain, finite even where SL makes no errors."""
    return gain(np.minimum(sl, 99.99), np.minimum(ssl, 99.99))


def domain_points(bodies: list[Evidence]) -> pd.DataFrame:
    """Each target's similarity and difficulty, and its gain at each shot."""
    rows = []
    for body in bodies:
        for (target, n_shot), (sl, ssl) in body.sl_and_ssl.items():
            gains = safe_gain(sl, ssl)
            low, high = interval(gains)
            winner = "SSL is better" if low > 0 else "SL is better" if high < 0 else "No clear difference"
            group = f"{similarity_group(target) or 'unknown'} similarity"
            place = body.similarity.get(target, np.nan), body.difficulty.get(target, np.nan)
            rows.append((body.name, target, n_shot, *place, gains[0], (high - low) / 2, winner, group))
    columns = ["evidence", "target", "n_shot", "similarity", "difficulty", "gain", "gain_ci95", "winner", "group"]
    return pd.DataFrame(rows, columns=columns)
