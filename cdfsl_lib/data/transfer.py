"""Moving values to a device without making the host wait for it."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor


def upload(values: ArrayLike | Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A plain copy to a GPU waits for all of its queued work. One from pinned memory joins the queue."""
    tensor = torch.as_tensor(values, dtype=dtype)
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
