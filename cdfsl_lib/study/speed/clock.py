"""One clock for every training loop: the time between updates of the weights."""

import time
from collections.abc import Callable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from cdfsl_lib.study.timings import seconds

WARM_UP_STEPS = 2

Timing = tuple[str, dict[str, float]]  # a job, and its seconds


def step_seconds(train: Callable[[int], object], n_timed: int, device: torch.device) -> dict[str, float]:
    """The mean time between updates of the weights after the warm-up, and what the whole call takes beyond that."""
    updates: list[float] = []

    def note_update(*_: object) -> None:
        if device.type != "cpu" and len(updates) + 1 in (WARM_UP_STEPS, WARM_UP_STEPS + n_timed):
            torch.accelerator.synchronize()
        updates.append(time.perf_counter())

    with register_optimizer_step_post_hook(note_update):
        whole = seconds(train, WARM_UP_STEPS + n_timed)
    step = (updates[-1] - updates[WARM_UP_STEPS - 1]) / (len(updates) - WARM_UP_STEPS)
    return {"seconds": step, "start_up": whole - step * len(updates)}
