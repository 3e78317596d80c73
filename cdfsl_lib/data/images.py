"""A labelled set of image files, and Oh's split of it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cdfsl_lib.errors import InputError, require_whole

PAPER_RATIO, PAPER_SEED = 0.2, 1
FILES_SAMPLED = 16


class Labels(np.ndarray):
    """Class indices that remember their class names, so that a message about a class can name it."""

    classes: Sequence[str] | None

    def __new__(cls, indices: ArrayLike, classes: Sequence[str]) -> Self:
        labels = np.asarray(indices, dtype=np.int64).view(cls)
        labels.classes = classes
        return labels

    def __array_finalize__(self, parent: Any) -> None:
        self.classes = getattr(parent, "classes", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # The result of arithmetic on labels is no longer labels.
        return array[()] if return_scalar else array.view(np.ndarray)


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """Image files with a class each, in the order of the publisher's sorted list."""

    name: str
    root: Path
    files: Sequence[str]  # relative to root, with "/" separators
    labels: NDArray[np.int64]  # indices into classes
    classes: list[str]
    # A partial copy is split as the complete set would be, so it keeps each file's place in the complete list.
    positions: NDArray[np.int64] | None = None
    n_listed: int | None = None
    partial: bool = False
    unlabeled_end: Literal["first", "last"] = "first"  # of the permutation, in the paper's own split

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", Labels(self.labels, self.classes))

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        partial = ", partial copy" if self.partial else ""
        return f"ImageSet({self.name!r}: {len(self):,} images, {len(self.classes)} classes{partial})"

    @cached_property
    def paths(self) -> list[Path]:
        return [self.root / file for file in self.files]

    @cached_property
    def identity(self) -> str:
        """A hash that changes when a file is added, removed, edited or relabelled."""
        digest = hashlib.sha256(self.labels.tobytes())
        root = os.fspath(self.root)
        for file in self.files:
            status = os.stat(os.path.join(root, file))  # noqa: PTH116, PTH118 (a million Paths take ten seconds)
            digest.update(f"{file!a} {status.st_size} {status.st_mtime_ns}\n".encode())
        # Archives often give every file one date, and uncompressed images share a size, so read a few as well.
        for file in self.files[:: len(self) // FILES_SAMPLED + 1]:
            digest.update((self.root / file).read_bytes())
        return digest.hexdigest()[:24]

    def subset(self, indices: ArrayLike) -> Self:
        """The images at `indices`, or where a mask is true, with the same class numbering."""
        chosen = np.asarray(indices)
        chosen = np.arange(len(self))[chosen if chosen.size else []]
        files = [self.files[index] for index in chosen]
        return replace(self, files=files, labels=self.labels[chosen], positions=None, n_listed=None)

    def split(self, ratio: float = PAPER_RATIO, seed: int = PAPER_SEED) -> tuple[Self, Self]:
        """(unlabeled, labeled). The defaults regenerate the 20/80 lists of Oh et al. exactly."""
        if not 0 < ratio < 1:
            raise InputError(f"The unlabelled ratio is {ratio!r}. Use a fraction between 0 and 1, such as 0.2.")
        require_whole(0, seed=seed)
        n_listed = self.n_listed or len(self)
        order = np.random.RandomState(seed).permutation(n_listed)
        # Five of the paper's lists are STARTUP's, which take the far end; other seeds and ratios never do.
        if self.unlabeled_end == "last" and (ratio, seed) == (PAPER_RATIO, PAPER_SEED):
            order = order[::-1]
        positions = np.arange(len(self)) if self.positions is None else self.positions
        unlabeled = np.isin(positions, order[: int(n_listed * ratio + 1e-9)])
        return self.subset(np.flatnonzero(unlabeled)), self.subset(np.flatnonzero(~unlabeled))
