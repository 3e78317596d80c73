"""Matching networks (Vinyals et al. 2016) with full context embeddings, as Chen et al. 2019 run them.

Departure: the factor of 100 on the cosines is learned.
"""

from typing import Any

import torch
from torch import Tensor, nn

from cdfsl_lib.losses import attention_logits, cosines
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodicMethod, Task
from cdfsl_lib.models.episodic.parts import LearnedScale


class MatchingNet(EpisodicMethod):
    title, episodes_at_once = "MatchingNet", 8

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.reader = nn.LSTM(self.dim, self.dim, batch_first=True, bidirectional=True)
        # The query's LSTM cell, with its three inputs kept apart, since two of them can be multiplied in advance.
        self.from_query = nn.Linear(self.dim, 4 * self.dim)
        self.from_support, self.from_state = (nn.Linear(self.dim, 4 * self.dim, bias=False) for _ in range(2))
        self.scale = LearnedScale(100)

    def adapt(self, support: Tensor, query: Tensor) -> Task:
        sequence = support.flatten(1, 2)
        with self.backbone.autocast():
            g = sequence + self.reader(sequence)[0].unflatten(2, (2, -1)).sum(dim=2)
            own_gates, support_gates = self.from_query(query), self.from_support(g)
        h, cell = query, torch.zeros_like(own_gates[..., : self.dim])
        for _ in range(g.shape[1]):
            attention = (h @ g.mT).softmax(dim=2)
            with self.backbone.autocast():
                gates = torch.baddbmm(own_gates + self.from_state(h), attention, support_gates)
            enter, forget, output = gates[..., self.dim :].sigmoid().chunk(3, dim=2)
            cell = torch.addcmul(forget * cell, enter, gates[..., : self.dim].tanh())
            h = query + output * cell.tanh()
        return Task(g.view_as(support), h)

    def classify(self, task: Task) -> Tensor:
        return attention_logits(self.scale(cosines(task.query, task.support.flatten(1, 2)).relu()), task.n_way)
