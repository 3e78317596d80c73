"""Partial whitening: the few directions along which the pool varies most stop drowning all the others."""

import torch
import torch.nn.functional as F
from torch import Tensor

KNEE = 0.02  # directions that hold more than this share of the variance are shrunk to about it
MAX_AXES = 256


def principal_axes(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The largest second moments of `rows`, and their directions (dim, axes), from the smaller of two Gram matrices."""
    wide = len(rows) < rows.shape[1]
    moments, vectors = torch.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    moments, vectors = moments[-most:].flip(0), vectors[:, -most:].flip(1)
    kept = moments > 1e-5 * len(rows)
    axes = F.normalize(rows.T @ vectors[:, kept], dim=0) if wide else vectors[:, kept]
    return moments[kept] / len(rows), axes


def fit_whitening(pool: Tensor) -> dict[str, Tensor]:
    centre = pool.mean(dim=0)
    variances, axes = principal_axes(F.normalize(pool - centre, dim=1), MAX_AXES)
    return {"centre": centre, "axes": axes, "change": (1 + variances / KNEE).rsqrt() - 1}


def whiten(rows: Tensor, centre: Tensor, axes: Tensor, change: Tensor) -> Tensor:
    """Rows of unit length."""
    centred = rows - centre
    return F.normalize(centred.addmm_(centred @ axes * change, axes.T), dim=1)
