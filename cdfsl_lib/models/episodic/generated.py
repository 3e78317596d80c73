"""A convolution whose weights are generated anew for each episode (T3S, Eq. 4)."""

import torch
from torch import Tensor, nn

from cdfsl_lib.models.layers import patches

INITIAL_KERNEL_SPREAD = 0.05
INITIAL_SHARE_OF_CONTEXT = 0.3


class GeneratedConv(nn.Module):
    def __init__(self, latent_size: int, channels_in: int, channels_out: int, kernel: int) -> None:
        super().__init__()
        self.kernel, self.shape = kernel, (channels_out, kernel**2 * channels_in)
        # The paper's "single perceptron", in two parts. Its bias is a kernel that all tasks start from:
        # with a bias of zero, the first filters would be a new random draw for every episode.
        self.to_filters = nn.Linear(latent_size, channels_out * self.shape[1])
        self.to_biases = nn.Linear(latent_size, channels_out)
        nn.init.normal_(self.to_filters.bias, std=INITIAL_KERNEL_SPREAD)
        nn.init.normal_(self.to_filters.weight, std=INITIAL_SHARE_OF_CONTEXT * INITIAL_KERNEL_SPREAD / latent_size**0.5)

    def weights(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Filters of unit length (episodes, out, kernel × kernel × in), and biases (episodes, 1, out)."""
        filters = self.to_filters(z).unflatten(1, self.shape)
        return filters / torch.linalg.vector_norm(filters, dim=2, keepdim=True), self.to_biases(z)[:, None]

    def forward(self, maps: Tensor, z: Tensor) -> Tensor:
        """`maps` is (episodes, images, height, width, channels). All episodes take one batched product."""
        filters, biases = self.weights(z)
        rows = patches(maps, self.kernel).flatten(1, 3)
        return torch.baddbmm(biases, rows, filters.mT).unflatten(1, maps.shape[1:4])
