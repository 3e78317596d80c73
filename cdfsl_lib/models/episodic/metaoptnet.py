"""MetaOptNet (Lee et al. 2019): a Crammer-Singer SVM on the support, differentiated through its solver.

Departures: the solver is unrolled ADMM, for all episodes at once, in place of an interior-point method. It trains at
the same shots as every other method, not at 15.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task
from cdfsl_lib.models.episodic.parts import LearnedScale

C, ITERATIONS, SMOOTHING = 0.1, 40, 0.1


def project_on_simplex(rows: Tensor, total: float) -> Tensor:
    """The nearest rows that are not negative and sum to `total`."""
    counts = torch.arange(1, rows.shape[-1] + 1, device=rows.device)
    shifts = (rows.sort(dim=-1, descending=True).values.cumsum(dim=-1) - total) / counts
    return (rows - shifts.amax(dim=-1, keepdim=True)).relu()


def solve_svm(gram: Tensor, y: Tensor) -> Tensor:
    """α (episodes, images, way) that minimises ½ tr(αᵀ (G + I) α) − ⟨α, y⟩, with α ≤ C y and rows that sum to 0."""
    identity = torch.eye(gram.shape[1], device=gram.device)
    # ADMM is quickest with a penalty in the middle of the spectrum, and the geometric mean is near that.
    penalty = (torch.linalg.slogdet(gram.detach() + identity).logabsdet / len(identity)).exp()[:, None, None]
    inverse = torch.linalg.inv(gram + (1 + penalty) * identity)
    alpha = slack = gram.new_zeros(len(gram), *y.shape)
    for _ in range(ITERATIONS):
        free = inverse @ (y + penalty * (alpha - slack)) + slack
        alpha = C * y - project_on_simplex(C * y - free, C)
        slack = free - alpha
    return alpha


class MetaOptNet(EpisodicMethod):
    title, episodes_at_once = "MetaOptNet", 200

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        super().__init__(backbone, options, n_classes)
        self.scale = LearnedScale(1)

    def classify(self, task: Task) -> Tensor:
        support = task.support.flatten(1, 2)
        alpha = solve_svm(support @ support.mT, F.one_hot(task.support_labels).float())
        return self.scale(task.query @ (support.mT @ alpha))

    def task_loss(self, task: Task, batch: EpisodeBatch) -> Tensor:
        labels = task.query_labels.repeat(len(task.query))
        smoothing = SMOOTHING * task.n_way / (task.n_way - 1)  # torch gives the true class a share of it too
        return F.cross_entropy(self.classify(task).flatten(0, 1), labels, label_smoothing=smoothing)
