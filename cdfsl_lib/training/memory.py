"""When a GPU runs out of memory, find a size that fits and say so. The size changes results, so the user decides."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import torch

from cdfsl_lib.errors import InputError

T = TypeVar("T")

TRIAL_STEPS = 2  # the optimiser's state only exists from the second


def within_memory(train: Callable[[], T], trial: Callable[[int], object], setting: str, size: int, least: int) -> T:
    """`trial` takes a few steps with another value of `setting`, which is now `size` and cannot go below `least`."""
    with suppress(torch.OutOfMemoryError):  # leaving the block releases the failed step's tensors
        return train()
    problem = f"The device ran out of memory with {setting}={size}."
    while (size := size // 2) >= least:
        gc.collect()
        with suppress(torch.OutOfMemoryError):
            trial(size)
            raise InputError(f"{problem} {setting}={size} fits: set that, or use a larger device.")
    raise InputError(f"{problem} No smaller value fits. Lower image_size, or free the device.")
