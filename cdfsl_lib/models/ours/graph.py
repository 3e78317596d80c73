"""The pool's nearest-neighbour graph, and diffusion over it. Only the search is more than linear in the pool."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

NEIGHBOURS = 15
SHARPNESS = 2  # an edge weighs its cosine to this power
CONTINUATION = 0.95  # the chance that a walk takes another step
RANK, STEPS = 512, 20
VALUES_PER_SEARCH = 2**24


def nearest(rows: Tensor, pool: Tensor, skip_self: bool = False) -> tuple[Tensor, Tensor]:
    """The inner products with the nearest images of the pool, and their indices: both (rows, NEIGHBOURS)."""
    size, found = max(1, VALUES_PER_SEARCH // len(pool)), []
    for start in range(0, len(rows), size):
        products = rows[start : start + size] @ pool.T
        if skip_self:
            products.diagonal(start).fill_(-torch.inf)
        found.append(products.topk(min(NEIGHBOURS, len(pool) - 1)))
    return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])


def triangles(pool: Tensor) -> Tensor:
    """For each image, the share of its neighbours' neighbours that are its own too. Tight clusters make it high."""
    _, neighbours = nearest(pool, pool, skip_self=True)
    return (neighbours[neighbours][..., None] == neighbours[:, None, None]).any(dim=3).float().mean(dim=(1, 2))


def edge_weights(products: Tensor) -> Tensor:
    return products.clamp(min=1e-3) ** SHARPNESS


def diffusion_coordinates(products: Tensor, neighbours: Tensor) -> Tensor:
    """(images, RANK) rows whose inner products say how much the random walks from two images overlap.

    They are the rows of (I − αA)⁻¹ in its leading subspace, for the normalised adjacency A, each over √degree.
    """
    n = len(neighbours)
    ends = torch.stack([torch.arange(n).repeat_interleave(neighbours.shape[1]), neighbours.flatten()])
    ends, weights = torch.cat([ends, ends.flip(0)], dim=1), edge_weights(products).flatten().repeat(2)
    scale = torch.zeros(n).index_add_(0, ends[0], weights).rsqrt()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls its CSR layout a beta
        entries = CONTINUATION * weights * scale[ends[0]] * scale[ends[1]]
        step = torch.sparse_coo_tensor(ends, entries, (n, n), check_invariants=False).coalesce().to_sparse_csr()

    def diffuse(start: Tensor) -> Tensor:
        """Solves (I − αA) x = start by heavy-ball iteration, whose best momentum follows from α."""
        momentum = (1 - (1 - CONTINUATION**2) ** 0.5) ** 2 / CONTINUATION**2
        x = previous = start
        for _ in range(STEPS):
            x, previous = torch.addmm(start, step, x).mul_(1 + momentum).sub_(previous, alpha=momentum), x
        return x

    basis = torch.randn(n, min(n, RANK), generator=torch.Generator().manual_seed(0))
    for _ in range(2):
        basis = torch.linalg.qr(diffuse(basis)).Q.contiguous()
    return scale[:, None] * diffuse(basis)


def walks(products: Tensor, neighbours: Tensor, coordinates: Tensor) -> Tensor:
    """A new image's coordinates, of unit length, from those of its neighbours."""
    summed = F.embedding_bag(neighbours, coordinates, mode="sum", per_sample_weights=edge_weights(products))
    return F.normalize(summed, dim=1)
