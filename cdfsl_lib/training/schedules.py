"""Learning rates as a function of the step and the losses so far, so that a schedule has no state to save."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Schedule = Callable[[int, Tensor], float]


def tenfold_drops(rate: float, milestones: Sequence[float], n_steps: int, cycles: int = 1) -> Schedule:
    """Drop after each milestone, a share of the cycle. Every cycle starts again from the full rate."""

    def schedule(step: int, losses: Tensor) -> float:
        progress = step * cycles % n_steps / n_steps
        return rate * 0.1 ** sum(progress >= milestone for milestone in milestones)

    return schedule


def halvings(rate: float, count: int, first: int, last: int) -> Schedule:
    """Halve `count` times, at equal intervals between two steps."""
    return lambda step, losses: rate * 0.5 ** (max(0, step - first) * (count + 1) // max(1, last - first))


def halving_on_plateau(rate: float, steps_per_epoch: int) -> Schedule:
    """STARTUP's: halve when the mean loss of an epoch stalls. A resumed run replays its earlier epochs."""
    holder = torch.optim.SGD([torch.zeros(1)], lr=rate)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(holder, factor=0.5, patience=10, cooldown=10, min_lr=1e-5)

    def schedule(step: int, losses: Tensor) -> float:
        for epoch in range(plateau.last_epoch, step // steps_per_epoch):
            plateau.step(float(losses[epoch * steps_per_epoch : (epoch + 1) * steps_per_epoch].mean()))
        return holder.param_groups[0]["lr"]

    return schedule
