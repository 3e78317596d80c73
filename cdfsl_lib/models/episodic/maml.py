"""MAML (Finn et al. 2017), as Chen et al. 2019 run it: five steps of SGD on the support, first-order by default.

Departures: batch normalisation uses running statistics unless `batch_statistics` is set. The head starts at zero, and
its first rows serve episodes of fewer classes. `adapted_stages` can leave the early stages out of the inner loop.
"""

from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call, grad, replace_all_batch_norm_modules_, vmap

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodicMethod, Task, episode_cross_entropy
from cdfsl_lib.models.episodic.options import N_STAGES, NormalisedOptions
from cdfsl_lib.models.layers import multiply_patches

Weights = dict[str, Tensor]


class MAMLOptions(NormalisedOptions):
    adapted_stages: Annotated[int, Field(ge=0, le=N_STAGES)] = N_STAGES
    inner_steps: PositiveInt = 5
    inner_rate: PositiveFloat = 0.01
    second_order: bool = False
    episodes: PositiveInt = 160_000
    episodes_per_step: PositiveInt = 4


class Pool(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(2, 3))


class MAML(EpisodicMethod):
    title, Options = "MAML", MAMLOptions
    reads_maps, warms_up, fixed_way, episodes_at_once = True, False, True, 4

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.head = nn.Linear(self.dim, options.n_way)
        for weights in self.head.parameters():
            nn.init.zeros_(weights)
        multiply_patches(self.learner())
        if options.batch_statistics:
            replace_all_batch_norm_modules_(self.learner())

    @property
    def depth(self) -> int:
        return N_STAGES - self.options.adapted_stages

    def learner(self) -> nn.Module:
        return nn.Sequential(*self.backbone.stages()[self.depth :], Pool(), self.head)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.learner().eval()  # the inner loop must not move the running statistics
        return self

    def classify(self, task: Task) -> Tensor:
        learner, labels, precision = self.learner(), task.support_labels, task.query.dtype
        start = {name: weights.to(precision) for name, weights in learner.named_parameters()}
        statistics = {name: values.to(precision) for name, values in learner.named_buffers() if "running" in name}

        def outputs(weights: Weights, maps: Tensor) -> Tensor:
            return functional_call(learner, (weights, statistics), maps)[:, : task.n_way].to(self.head.weight.dtype)

        def descent(weights: Weights, maps: Tensor) -> Tensor:
            """Its gradient is one step of SGD."""
            return -self.options.inner_rate * episode_cross_entropy(outputs(weights, maps), labels)

        def one_episode(support: Tensor, query: Tensor) -> Tensor:
            # The steps add up apart from the weights, beside which bf16 would lose each of them.
            weights, change = start, Weights()
            for _ in range(self.options.inner_steps):
                with torch.set_grad_enabled(self.options.second_order and torch.is_grad_enabled()):
                    step = grad(descent)(weights, support)
                change = {name: change[name] + step[name] for name in step} if change else step
                weights = {name: start[name] + change[name] for name in start}
            return outputs(weights, query)

        return vmap(one_episode)(task.support.flatten(1, 2), task.query)
