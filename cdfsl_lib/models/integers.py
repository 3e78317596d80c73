"""8-bit linear layers, for frozen transformers on x86 processors that have no bf16."""

import torch
from torch import Tensor, nn

WEIGHT_LEVELS = 63  # not 127: without VNNI, oneDNN adds pairs of products in 16 bits, which must not overflow


class IntegerLinear(nn.Module):
    """Each row of the input is rounded on its own scale, so that it does not depend on the rest of the batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.scales = layer.weight.abs().amax(dim=1).clamp(min=1e-12) / WEIGHT_LEVELS
        levels = (layer.weight / self.scales[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zero_points = torch.zeros(len(levels), dtype=torch.long)
        bias = torch.zeros(len(levels)) if layer.bias is None else layer.bias
        self.offsets = torch.stack([levels.sum(dim=1) * self.scales, bias])

    def forward(self, inputs: Tensor) -> Tensor:
        """With a row as low + step × levels, the output is step × (levels · weights) + low × Σ weights + bias."""
        rows = inputs.flatten(0, -2)
        low = rows.amin(dim=1, keepdim=True)
        step = ((rows.amax(dim=1, keepdim=True) - low) / 255).clamp(min=1e-6)
        levels = (rows - low).div_(step).round_().to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.scales, self.zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        outputs = products.mul_(step).addmm_(torch.cat([low, torch.ones_like(low)], dim=1), self.offsets)
        return outputs.unflatten(0, inputs.shape[:-1])


@torch.no_grad()
def use_integers(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear):
                setattr(parent, name, IntegerLinear(layer))
