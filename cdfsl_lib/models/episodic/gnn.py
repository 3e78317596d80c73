"""The graph network of Garcia and Bruna 2018, and its version with feature-wise noise (Tseng et al. 2020).

Departures: each graph holds the support and one query, as in the first paper; Tseng's release puts one query of each
true class in a graph, which uses their labels. Running statistics unless `batch_statistics` is set. An episode of
fewer classes leaves the last label slots empty. The last layer starts as a vote of the nearest images: from a random
start, a short run ends before the network has found that rule.
"""

from itertools import pairwise
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from torch.func import replace_all_batch_norm_modules_

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodicMethod, Task, pool
from cdfsl_lib.models.episodic.options import NormalisedOptions

CODE, VOTE = 128, 3.0
NOISE_OF_SCALE, NOISE_OF_SHIFT = 0.3, 0.5


class GNNOptions(NormalisedOptions):
    edge_width: Annotated[int, Field(ge=2, le=1024)] = 96  # each layer adds half as many values to a node


def block(width_in: int, width_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width_in, width_out), nn.BatchNorm1d(width_out), nn.LeakyReLU(inplace=True))


def per_row(layers: nn.Module, rows: Tensor) -> Tensor:
    return layers(rows.flatten(0, -2)).unflatten(0, rows.shape[:-1])


class GraphLayer(nn.Module):
    """The support is (episodes, queries or 1, images, width), and each query (episodes, queries, 1, width)."""

    def __init__(self, width: int, edge_width: int, update: nn.Module) -> None:
        super().__init__()
        widths = width, 2 * edge_width, 2 * edge_width, edge_width, edge_width
        self.edge = nn.Sequential(*(block(*pair) for pair in pairwise(widths)), nn.Linear(edge_width, 1))
        self.update = update

    def query_only(self, support: Tensor, query: Tensor) -> Tensor:
        weights = per_row(self.edge, (support - query).abs()).mT.softmax(dim=3)
        return per_row(self.update, torch.cat([query, weights @ support], dim=3))

    def forward(self, support: Tensor, query: Tensor) -> Tensor:
        """New values for all nodes, with the query last. An edge is symmetric, so only half are computed."""
        n, n_queries = support.shape[2], query.shape[1]
        first, second = torch.triu_indices(n, n, 1, device=query.device)
        among_support = (support.index_select(2, first) - support.index_select(2, second)).abs().flatten(1, 2)
        edges = per_row(self.edge, torch.cat([among_support, (support - query).abs().flatten(1, 2)], dim=1))[..., 0]
        scores = edges.new_zeros(len(edges), n_queries, n + 1, n + 1)
        scores[:, :, first, second] = edges[:, : -n_queries * n].unflatten(1, (-1, len(first)))
        scores[:, :, :n, n] = edges[:, -n_queries * n :].unflatten(1, (-1, n))
        weights = (scores + scores.mT + scores.new_full((n + 1,), -torch.inf).diag()).softmax(dim=3)
        nodes = torch.cat([support.expand(-1, n_queries, -1, -1), query], dim=2)
        return torch.cat([nodes, per_row(self.update, torch.cat([nodes, weights @ nodes], dim=3))], dim=3)


class GNN(EpisodicMethod):
    title, Options, fixed_way, episodes_at_once = "GNN", GNNOptions, True, 1

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        edges, growth = options.edge_width, options.edge_width // 2
        *widths, last = (CODE + options.n_way + growth * place for place in range(3))
        self.code = nn.Sequential(nn.Linear(self.dim, CODE), nn.BatchNorm1d(CODE))
        self.layers = nn.ModuleList(GraphLayer(width, edges, block(2 * width, growth)) for width in widths)
        self.last = GraphLayer(last, edges, nn.Linear(2 * last, options.n_way))
        if options.batch_statistics:
            replace_all_batch_norm_modules_(nn.ModuleList([self.layers, self.last]))
        self._start_as_a_vote(last)

    @torch.no_grad()
    def _start_as_a_vote(self, width: int) -> None:
        """Edges that fall with distance, and logits that are the neighbours' labels."""
        first, *others, update = (layer for layer in self.last.modules() if isinstance(layer, nn.Linear))
        first.weight.abs_().neg_()
        for layer in others:
            layer.weight.abs_()
        update.weight.zero_()[:, width + CODE :].diagonal().fill_(VOTE)

    def encode(self, maps: Tensor) -> Tensor:
        return self.code(pool(maps))

    def classify(self, task: Task) -> Tensor:
        labels = F.one_hot(task.support_labels, self.options.n_way).expand(len(task.query), -1, -1)
        support = torch.cat([task.support.flatten(1, 2), labels], dim=2)[:, None].to(self.backbone.precision)
        query = F.pad(task.query, (0, self.options.n_way))[:, :, None].to(self.backbone.precision)
        with self.backbone.autocast():
            for layer in self.layers:
                support, query = layer(support, query).tensor_split([-1], dim=2)
            return self.last.query_only(support, query)[:, :, 0, : task.n_way].float()


class FeatureWiseNoise(nn.Module):
    """A random scale and shift for each channel, shared by the batch, in training only."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps
        scale, shift = torch.randn(2, maps.shape[1], 1, 1, device=maps.device, dtype=maps.dtype)
        return torch.addcmul(NOISE_OF_SHIFT * shift, maps, 1 + NOISE_OF_SCALE * scale)


class FeatureWiseGNN(GNN):
    """T3S's "LFT-GNN". The sizes of the noise are fixed: learning them takes a second source domain."""

    title, needs_images = "LFT-GNN", True

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        for stage in backbone.stages()[1:]:
            for unit in stage.children():
                for name in ("bn3" if hasattr(unit, "bn3") else "bn2", "downsample"):
                    if (layer := getattr(unit, name)) is not None:
                        setattr(unit, name, nn.Sequential(layer, FeatureWiseNoise()))
