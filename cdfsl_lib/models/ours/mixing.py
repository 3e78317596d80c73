"""Objects or textures? Birds want the last layers and satellite tiles the middle ones, and the pool can tell which.

The better mix of layers is the one in which the pool falls into tighter clusters.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from cdfsl_lib.models.ours.graph import triangles
from cdfsl_lib.models.ours.recipe import Block
from cdfsl_lib.models.ours.whitening import principal_axes

SHARES = (0.15, 0.9)  # the least and the most weight of the mix for objects
EVEN_SHARE, SHARE_PER_TRIANGLE = 0.35, 15.0
DOUBT = 8.0  # a small pool must show more before it turns from objects
TREND_AXES = 4


def unit_blocks(features: Tensor, blocks: Sequence[Block]) -> Tensor:
    return torch.cat([F.normalize(part, dim=1) for part in features.split([each.width for each in blocks], 1)], dim=1)


def mix(rows: Tensor, blocks: Sequence[Block], share: Tensor) -> Tensor:
    """Blocks of unit length to rows of unit length, in which the mix for objects has `share` of the square."""
    mixes = F.normalize(torch.tensor([[each.for_objects, each.for_textures] for each in blocks]), p=1, dim=0)
    factors = F.normalize(torch.stack([share, 1 - share], dim=1) @ mixes.T, p=1, dim=1).sqrt()
    parts = rows.split([each.width for each in blocks], dim=1)
    return torch.cat([part * factor[:, None] for part, factor in zip(parts, factors.T, strict=True)], dim=1)


def fit_trend(coarse: Tensor, whitened: Tensor, blocks: Sequence[Block]) -> dict[str, Tensor]:
    """The lead of objects in triangles, regressed on a few axes: enough to tell the domains of a mixed pool apart."""
    for_textures, for_objects = (triangles(mix(whitened, blocks, torch.tensor([share]))) for share in SHARES)
    lead, centre = for_objects - for_textures, coarse.mean(dim=0)
    variances, axes = principal_axes(coarse - centre, TREND_AXES)
    slope = axes @ ((lead - lead.mean()) @ (coarse @ axes) / len(coarse) / variances)
    return {"slope": slope, "level": lead.mean() - centre @ slope + DOUBT / len(coarse)}


def object_share(coarse: Tensor, slope: Tensor, level: Tensor) -> Tensor:
    return (EVEN_SHARE + SHARE_PER_TRIANGLE * (coarse @ slope + level)).clamp(*SHARES)
