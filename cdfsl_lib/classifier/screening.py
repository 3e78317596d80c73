"""Before any long work: can every file be read, and which images are copies of others?"""

import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.listing import some
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import shown


class DuplicateWarning(UserWarning):
    """Some images are identical."""


@dataclass(frozen=True)
class Screening:
    labelled: NDArray[np.intp]  # the images to use
    pool: NDArray[np.intp]
    copies: list[list[str]]  # each group is one image; only its first file is used
    conflicts: list[list[str]]  # the same under different labels; none is used as labelled


def screen(labelled: ImageSet, pool: ImageSet, side: int) -> Screening:
    """One file stands for each image, so that no image can be tested against its own copy."""
    digests, problems = [], []
    for images in filter(len, (labelled, pool)):
        try:
            digests += Pixels(images, side).digests()
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))

    groups, paths, n = defaultdict(list), [*labelled.paths, *pool.paths], len(labelled)
    for index, digest in enumerate(digests):
        groups[digest].append(index)
    kept: list[int] = []
    copies: list[list[str]] = []
    conflicts: list[list[str]] = []
    for group in groups.values():
        disputed = len({labelled.labels[index] for index in group if index < n}) > 1
        kept += group[: not disputed]
        # The pool may hold the labelled folder, and a file is no copy of itself.
        if len(names := list(dict.fromkeys(shown(paths[index]) for index in group))) > 1 or disputed:
            (conflicts if disputed else copies).append(names)
    chosen = np.array(kept, np.intp)

    if emptied := sorted(set(labelled.labels.tolist()) - set(labelled.labels[chosen[chosen < n]].tolist())):
        raise InputError(
            f"Every image of {some([labelled.classes[label] for label in emptied])} also has another label: "
            f"{_listing(conflicts)}. Keep each image in one class."
        )
    if copies:
        warnings.warn(f"Identical images count once: {_listing(copies)}.", DuplicateWarning, stacklevel=3)
    if conflicts:
        message = f"Identical images with different labels are left out: {_listing(conflicts)}."
        warnings.warn(message, DuplicateWarning, stacklevel=3)
    return Screening(chosen[chosen < n], chosen[chosen >= n] - n, copies, conflicts)


def _listing(groups: list[list[str]]) -> str:
    return some([" = ".join(group[:5]) for group in groups], most=10)
