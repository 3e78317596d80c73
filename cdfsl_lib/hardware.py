"""Which device and precision to use, and how to keep the CPU's allocator out of the way."""

import ctypes
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch

from cdfsl_lib.errors import InputError, unknown

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
HUGE_PAGE_BYTES = 6 * 2**30  # address space only: no memory is used until a tensor lands there
_REUSING = ContextVar("reusing_memory", default=False)  # validation must not end the reuse for the training around it


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype
    integers: bool = False  # whether our recipe's frozen transformers multiply in 8 bits

    @property
    def identity(self) -> str:
        """What of the hardware changes a result by more than its last digits."""
        return f"{self.device.type} {self.precision}"

    def __str__(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        elif self.device.type == "mps":
            name = "Apple GPU"
        else:
            name = f"{torch.cpu.get_capabilities().get('cpu_name') or 'CPU'}, {torch.get_num_threads()} threads"
        return f"{name}, {next(name for name, dtype in PRECISIONS.items() if dtype == self.precision)}"

    @contextmanager
    def training(self) -> Iterator[None]:
        """Leaves the caller's random state and settings as they were."""
        gpus, tuned = [self.device] * (self.device.type == "cuda"), torch.backends.cudnn.benchmark
        torch.backends.cudnn.benchmark = True  # all steps have the same shapes, so the search for kernels pays
        try:
            with torch.random.fork_rng(gpus), reusing_memory():
                yield
        finally:
            torch.backends.cudnn.benchmark = tuned

    def seed(self, seed: int) -> None:
        for generator in generators(self.device).values():
            generator.manual_seed(seed)


def generators(device: torch.device) -> dict[str, torch.Generator]:
    """Those that training on the device draws from, by their names in a checkpoint."""
    if device.type != "cuda":
        return {"random": torch.default_generator}
    current = torch.cuda.current_device()  # also starts CUDA, before which it has no generators
    on_gpu = torch.cuda.default_generators[current if device.index is None else device.index]
    return {"random": torch.default_generator, "random_cuda": on_gpu}


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """By default, a CUDA or Apple GPU if there is one, and the 16-bit type that the hardware computes natively."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(kind for kind, present in available.items() if present)
    kind = str(device).partition(":")[0]
    if kind not in available:
        raise unknown("device", device, ["auto", *available])
    if not available[kind]:
        raise InputError(f'PyTorch finds no {kind} device on this machine. Use device="auto".')
    if precision == "auto" and has_native_bf16(kind):
        return Hardware(torch.device(device), torch.bfloat16)
    if precision == "auto" and kind == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0):
        return Hardware(torch.device(device), torch.float16)  # it has tensor cores, but not for bf16
    if precision == "auto":
        integers = kind == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
        return Hardware(torch.device(device), torch.float32, bool(integers))
    if precision not in PRECISIONS:
        raise unknown("precision", precision, ["auto", *PRECISIONS])
    return Hardware(torch.device(device), PRECISIONS[precision])


def has_native_bf16(kind: str) -> bool:
    """Emulated bf16 is slower than fp32."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if kind == "cpu" and torch.backends.mkldnn.is_available():
        capabilities = torch.cpu.get_capabilities()
        native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
        return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return False


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Have glibc keep freed memory. By default it unmaps every large tensor, and the next step pages it in again."""
    if platform.libc_ver()[0] != "glibc" or _REUSING.get():
        yield
        return
    libc, outermost = ctypes.CDLL(None), _REUSING.set(True)
    trim_threshold, mmap_threshold, mmap_max = -1, -3, -4  # mallopt(3)
    madv_hugepage = 14  # madvise(2)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, -1)
    # Grow the heap in advance and ask for huge pages there, which makes the first step's paging cheap too.
    libc.malloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(HUGE_PAGE_BYTES)
    if block := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), size, madv_hugepage)
        libc.free(ctypes.c_void_p(block))
    try:
        yield
    finally:
        _REUSING.reset(outermost)
        # mallopt ends glibc's own tuning of the thresholds, so leave them where that tuning ends up.
        libc.mallopt(mmap_max, 65536)
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(trim_threshold, 64 * 2**20)
        libc.malloc_trim(0)
