"""How near a job comes to the limit of the machine, which is its speed on one large matrix product."""

from collections.abc import Callable
from functools import cache

import torch
from torch.utils.flop_counter import FlopCounterMode

from cdfsl_lib.hardware import Hardware
from cdfsl_lib.models.backbones import load_backbone
from cdfsl_lib.study.timings import seconds

SIDE = {"cpu": 1536, "cuda": 8192, "mps": 4096}


@cache
def peak(device: torch.device, precision: torch.dtype) -> float:
    """Operations a second, in the best of five tries."""
    side = SIDE[device.type]
    matrix = torch.rand(side, side, device=device).to(precision)
    return 2 * side**3 / min(seconds(lambda: float((matrix @ matrix)[0, 0])) for _ in range(5))


def operations(work: Callable[[], object]) -> int:
    """In the matrix products and convolutions of `work`."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


@cache
def operations_per_image(name: str, image_size: int, training: bool) -> int:
    backbone, image = load_backbone(name), torch.zeros(1, 3, image_size, image_size)
    return operations(lambda: backbone(image).sum().backward() if training else backbone(image))


def against_peak(timing: dict[str, float], n_operations: float, hardware: Hardware) -> dict[str, float]:
    limit = peak(hardware.device, hardware.precision)
    return timing | {"peak": limit, "share_of_peak": n_operations / timing["seconds"] / limit}
