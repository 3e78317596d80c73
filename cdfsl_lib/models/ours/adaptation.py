"""From frozen features to features that suit one domain, using only its unlabelled images, the pool.

Each image is transformed on its own, so that no prediction depends on another query. The constants were chosen on the
miniImageNet validation classes and on the targets' unlabelled parts: see docs/recipe.md.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cdfsl_lib.models.heads import Classifier, ridge
from cdfsl_lib.models.ours import graph
from cdfsl_lib.models.ours.mixing import fit_trend, mix, object_share, unit_blocks
from cdfsl_lib.models.ours.recipe import Recipe
from cdfsl_lib.models.ours.whitening import fit_whitening, principal_axes, whiten

SMALLEST_POOL, FULL_POOL, MOST_TRUST = 20, 200, 0.9  # between these sizes, trust in the pool grows to its most
NATIVE, FOREIGN = 0.15, 0.6  # likeness of different classes, over closeness to the pool: full trust, and none
DEFAULT_SHARE = torch.tensor([0.3])  # of the mix for objects, where the pool does not choose
DIFFUSION_SHARE = 0.5
RIDGE_PENALTY = 0.3
SEARCH_AXES, MOST_FOR_TREND = 512, 6000
ROWS_AT_ONCE = 2048


def even_ridge(x: Tensor, y: Tensor, generator: torch.Generator) -> Classifier:
    """Ridge gives a class of many images longer weights, and it would swallow the small ones. All get one length."""
    weight, bias = ridge(x, y, generator, RIDGE_PENALTY)
    lengths = weight.norm(dim=1, keepdim=True).clamp(min=1e-12)
    factors = lengths.mean(dim=2, keepdim=True) / lengths
    return weight * factors, (bias - 1 / y.shape[1]) * factors


@dataclass(frozen=True)
class Adaptation:
    recipe: Recipe
    state: dict[str, Tensor]  # empty if the pool is not used

    @classmethod
    def fit(cls, recipe: Recipe, pool: Tensor) -> Self:
        self = cls(recipe, {})
        if len(pool) <= SMALLEST_POOL or not recipe.whiten:
            return self
        for place, block in enumerate(pool.split(recipe.widths, dim=1)):
            self._keep(f"block{place}", fit_whitening(block))
        rows = self._whiten_blocks(pool)
        if recipe.choose_layers:
            some = slice(None, None, -(-len(pool) // MOST_FOR_TREND))  # its search is quadratic and wide
            self._keep("trend", fit_trend(unit_blocks(pool[some], recipe.blocks), rows[some], recipe.blocks))
        rows = mix(rows, recipe.blocks, self.share(pool))
        self._keep("mixed", fit_whitening(rows))
        rows = whiten(rows, **self._part("mixed"))
        axes = principal_axes(rows, SEARCH_AXES)[1]
        self._keep("pool", {"axes": axes, "rows": (rows := rows @ axes)})
        if recipe.diffuse:
            self.state["pool.coordinates"] = graph.diffusion_coordinates(*graph.nearest(rows, rows, skip_self=True))
        return self

    def share(self, features: Tensor) -> Tensor:
        """The weight of the mix for objects, against the mix for textures."""
        trend = self._part("trend")
        return object_share(unit_blocks(features, self.recipe.blocks), **trend) if trend else DEFAULT_SHARE

    def __call__(self, features: Tensor) -> Tensor:
        """Rows of four parts: the frozen features, the whitened ones, the walks, and the closeness to the pool."""
        rows = torch.empty(len(features), sum(self._widths))
        for some, theirs in zip(rows.split(ROWS_AT_ONCE), features.split(ROWS_AT_ONCE), strict=True):
            some[:] = self._transform(theirs)
        return rows

    def _transform(self, features: Tensor) -> Tensor:
        blocks, pool = self.recipe.blocks, self._part("pool")
        frozen = mix(unit_blocks(features, blocks), blocks, DEFAULT_SHARE)
        if not pool:
            return frozen
        whitened = whiten(mix(self._whiten_blocks(features), blocks, self.share(features)), **self._part("mixed"))
        products, neighbours = graph.nearest(whitened @ pool["axes"], pool["rows"])
        walks = [graph.walks(products, neighbours, pool["coordinates"])] if "coordinates" in pool else []
        return torch.cat([frozen, whitened, *walks, products.mean(dim=1, keepdim=True)], dim=1)

    def trust(self, x: Tensor, y: Tensor) -> Tensor:
        """How far each episode relies on the pool, from 0 to 1. `x` and `y` are as a head takes them.

        A pool from elsewhere betrays itself: images of different classes are then more like each other than like it.
        """
        if not self.state:
            return torch.zeros(len(x))
        _, whitened, _, closeness = x.split(self._widths, dim=2)
        means, n_way = (y / y.sum(dim=0)).T @ whitened, y.shape[1]
        likeness = (means.sum(dim=1).square().sum(dim=1) - means.square().sum(dim=(1, 2))) / (n_way * (n_way - 1))
        relevance = (FOREIGN - likeness / closeness.mean(dim=(1, 2)).clamp(min=1e-6)) / (FOREIGN - NATIVE)
        size = math.log(len(self.state["pool.rows"]) / SMALLEST_POOL, FULL_POOL / SMALLEST_POOL)
        return MOST_TRUST * min(1, size) * relevance.clamp(0, 1)

    def head(self, x: Tensor, y: Tensor, generator: torch.Generator) -> Classifier:
        """A ridge classifier for each episode, in which the parts weigh by the trust in the pool."""
        if not self.state:
            return even_ridge(x, y, generator)
        trust, widths = self.trust(x, y), self._widths
        spread = x[..., : widths[0]].var(dim=1).sum(dim=1).clamp(min=1e-8)  # the frozen features are not centred
        walks = trust * DIFFUSION_SHARE * self.recipe.diffuse
        shares = torch.stack([(1 - trust) / spread, trust - walks, walks, torch.zeros_like(trust)], dim=1)
        factors = shares.sqrt().repeat_interleave(torch.tensor(widths), dim=1)
        weight, bias = even_ridge(x * factors[:, None], y, generator)
        return weight * factors[..., None], bias

    @property
    def _widths(self) -> list[int]:
        width, coordinates = sum(self.recipe.widths), self.state.get("pool.coordinates", torch.empty(0, 0))
        return [width, width, coordinates.shape[1], 1] if self.state else [width]

    def _whiten_blocks(self, features: Tensor) -> Tensor:
        parts = enumerate(features.split(self.recipe.widths, dim=1))
        return torch.cat([whiten(block, **self._part(f"block{place}")) for place, block in parts], dim=1)

    def _keep(self, name: str, tensors: dict[str, Tensor]) -> None:
        self.state.update({f"{name}.{key}": tensor for key, tensor in tensors.items()})

    def _part(self, name: str) -> dict[str, Tensor]:
        return {key.partition(".")[2]: tensor for key, tensor in self.state.items() if key.startswith(f"{name}.")}
