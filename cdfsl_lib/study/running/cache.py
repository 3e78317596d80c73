"""Seeing and pruning the cache."""

import re
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from cdfsl_lib.errors import unknown
from cdfsl_lib.locations import cache_root, shown

SCRAPS = "scraps"
KINDS = {
    "listings": "the names of the files in large folders",
    "pixels": "decoded images",
    "features": "embeddings",
    "backbones": "pre-trained weights, and checkpoints of unfinished runs",
    "models": "the same for episodic methods",
    "scores": "accuracies by episode",
    "summaries": "curves, similarities and maps",
    "timings": "benchmarks",
    SCRAPS: "half-written files that a killed run left",
}
NEED_NO_TRAINING = ("listings", "pixels", "features", SCRAPS)
_ENTRY = re.compile(r"[0-9a-f]{24}\.(safetensors|uint8|checkpoint)")
_SCRAP = re.compile(r"\.[0-9a-f]{24}\.\w+\.[0-9a-f]{32}\.part|\.tmp\w{6}")  # ours, and safetensors' own


def files_of(kind: str) -> list[Path]:
    """Only files that are named as the store names them: the cache may share a folder with other things."""
    folders, pattern = (KINDS.keys() - {SCRAPS}, _SCRAP) if kind == SCRAPS else ([kind], _ENTRY)
    return [path for folder in folders for path in (cache_root() / folder).glob("*") if pattern.fullmatch(path.name)]


def size_of(files: Sequence[Path]) -> str:
    return tqdm.format_sizeof(sum(path.stat().st_size for path in files), "B")


def show() -> None:
    print(shown(cache_root()))
    for kind, contents in KINDS.items():
        files = files_of(kind)
        print(f"  {kind:<10}{len(files):>7,} files {size_of(files):>7}  {contents}")
    print("`cdfsl cache --prune` deletes what comes back without training. Name kinds after it to choose.")


def prune(kinds: Sequence[str]) -> None:
    for kind in set(kinds) - KINDS.keys():
        raise unknown("kind of entry", kind, KINDS)
    kinds = list(dict.fromkeys(kinds or NEED_NO_TRAINING))
    files = [path for kind in kinds for path in files_of(kind)]
    freed = size_of(files)
    for path in files:
        path.unlink(missing_ok=True)
    print(f"Deleted {len(files):,} files of {', '.join(kinds)}, which frees {freed}.")
