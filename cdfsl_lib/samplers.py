"""Few-shot episodes, drawn as Oh et al. draw them."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cdfsl_lib.errors import InputError, require_whole

MAX_EPISODES = 1_000_000


class SmallClassWarning(UserWarning):
    """Some classes have too few images for an episode and were left out."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """Indices into a set of images. Within an episode, the label of a class is its position."""

    support: Tensor  # (episodes, way, shot)
    query: Tensor  # (episodes, way, query)
    n_images: int
    left_out: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.support)

    def __repr__(self) -> str:
        n, way, shot = self.support.shape
        return f"Episodes({n} × {way}-way {shot}-shot, {self.query.shape[2]} queries per class)"

    @property
    def identity(self) -> str:
        indices = torch.cat([self.support, self.query], dim=2)
        return hashlib.sha256(repr(self).encode() + indices.numpy().tobytes()).hexdigest()[:24]


def usable_classes(
    labels: ArrayLike, n_way: int, n_shot: int, n_query: int
) -> tuple[list[NDArray[np.intp]], dict[str, int]]:
    """The images of each class that is large enough for an episode, and the name and size of each that is not."""
    require_whole(2, n_way=n_way)
    require_whole(1, n_shot=n_shot, n_query=n_query)
    if np.ndim(labels) != 1:
        raise InputError("labels must hold one class per image. Pass, for example, `labeled.labels`.")
    values, inverse, counts = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    names = getattr(labels, "classes", None)
    members = np.split(np.argsort(inverse, kind="stable"), np.cumsum(counts)[:-1])
    large = counts >= n_shot + n_query
    if large.sum() < n_way:
        raise _too_few_classes(counts, n_way, n_shot, n_query)
    small = zip(values[~large], counts[~large], strict=True)
    left_out = {str(names[value] if names else value): int(count) for value, count in small}
    return [indices for indices, keep in zip(members, large, strict=True) if keep], left_out


def _too_few_classes(counts: NDArray[np.intp], n_way: int, n_shot: int, n_query: int) -> InputError:
    n_large = int((counts >= n_shot + n_query).sum())
    fixes = [f"n_way={n_large}"] if n_large >= 2 else []
    way = min(n_way, int((counts >= 2).sum()))
    if way >= 2 and (room := int(np.sort(counts)[-way])) < n_shot + n_query:
        shot = min(n_shot, room - 1)
        fewer_ways = f"n_way={way}, " if way < n_way else ""
        fixes.append(f"{fewer_ways}n_shot={shot}, n_query={min(n_query, room - shot)}")
    advice = f"Use {' or '.join(fixes)}, or add images." if fixes else "Add images: two classes need two each."
    return InputError(
        f"{n_way}-way episodes with {n_shot} shots and {n_query} queries need {n_way} classes of at least "
        f"{n_shot + n_query} images, but only {n_large} of the {len(counts)} classes have that many. {advice}"
    )


def sample_episodes(
    labels: ArrayLike, n_way: int = 5, n_shot: int = 5, n_query: int = 15, n_episodes: int = 600, seed: int = 0
) -> Episodes:
    """Draw classes uniformly, then images without replacement, so that support and query never overlap."""
    require_whole(1, n_episodes=n_episodes)
    require_whole(0, seed=seed)
    if n_episodes > MAX_EPISODES:
        raise InputError(f"n_episodes is {n_episodes:,}. Use at most {MAX_EPISODES:,}.")
    members, left_out = usable_classes(labels, n_way, n_shot, n_query)
    if left_out:
        listing = ", ".join(f"{name} ({count})" for name, count in left_out.items())
        message = f"Left out the classes with fewer than {n_shot + n_query} images: {listing}."
        warnings.warn(message, SmallClassWarning, stacklevel=2)

    drawn = draw_images(members, (n_episodes, n_way, n_shot + n_query), seed)
    support, query = torch.from_numpy(drawn).split([n_shot, n_query], dim=2)
    return Episodes(support.contiguous(), query.contiguous(), np.asarray(labels).size, tuple(left_out))


def draw_images(members: Sequence[NDArray[np.intp]], shape: tuple[int, int, int], seed: int) -> NDArray[np.int64]:
    """Indices of this shape, (episodes, way, images of a class), from the `members` of each class."""
    # NumPy's legacy generator, reseeded for each episode, gives the paper's own episodes at seed 0.
    random, drawn = np.random.RandomState(seed), np.empty(shape, np.int64)
    for episode, episode_seed in zip(drawn, random.randint(2**32 - 1, size=len(drawn), dtype=np.int64), strict=True):
        random.seed(episode_seed)
        for row, chosen in zip(episode, random.permutation(len(members)), strict=False):
            row[:] = random.choice(members[chosen], len(row), replace=False)
    return drawn


def draw_criteria(criteria: Sequence[str], n_episodes: int, seed: int = 0) -> dict[str, int]:
    """T3S's task-agnostic test: each episode draws its hidden criterion. Gives the number of episodes of each."""
    drawn = np.random.default_rng(seed).integers(len(criteria), size=n_episodes)
    return dict(zip(criteria, np.bincount(drawn, minlength=len(criteria)).tolist(), strict=True))
