"""LGM-Net (Li et al. 2019): weights generated from the mean of the support, with no self-supervision.

Departures: it sits on the shared trunk and takes T3S's readings of the generated layers, so that the two differ only
in what T3S adds. It is tested without noise, and without the rotation by true class that leaks labels in its release.
"""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from cdfsl_lib.models.episodic.t3s import T3S, T3SOptions


class LGMOptions(T3SOptions):
    context: Literal["3d", "average"] = "average"
    metric_loss: bool = False
    permute: bool = False
    consistency: Literal["softmax", "gaussian"] | None = None
    episodes: PositiveInt = 240_000  # as in T3S's Table 3
    episodes_per_step: PositiveInt = 32
    halvings: NonNegativeInt = 9


class LGMNet(T3S):
    title, Options = "LGM-Net", LGMOptions
