"""How near a job comes to the limit of the machine, which is its speed on one large matrix product or convolution."""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from cdfsl_lib.hardware import Hardware
from cdfsl_lib.models.backbones import load_backbone
from cdfsl_lib.study.timings import seconds

SIDE = {"cpu": 1536, "cuda": 8192, "mps": 4096}


@cache
def peak(device: torch.device, precision: torch.dtype) -> float:
    """Operations a second, in the best of five tries. In fp32 the two use different libraries, and either can win."""
    side = SIDE[device.type]
    matrix = torch.rand(side, side, device=device).to(precision)
    maps, filters = (
        torch.rand(shape, device=device).to(precision, memory_format=torch.channels_last)
        for shape in [(side // 128, 256, 34, 34), (256, 256, 3, 3)]
    )
    works = [lambda: float((matrix @ matrix)[0, 0]), lambda: float(F.conv2d(maps, filters)[0, 0, 0, 0])]
    return max(operations(work) / min(seconds(work) for _ in range(5)) for work in works)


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
