"""What every episodic method is: images → maps → codes, once per image; then codes → task → logits, per episode."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cdfsl_lib.losses import metric_loss, relations
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic.options import N_STAGES, Options
from cdfsl_lib.models.episodic.permutations import Permutation


@dataclass(frozen=True)
class EpisodeBatch:
    """One step's episodes. In a "plain" batch the images are drawn at random, and the layout means nothing."""

    inputs: Tensor  # (views, episodes, way, shot + queries, channels, height, width): images, or maps if "cached"
    labels: Tensor  # (episodes, way, shot + queries): each image's class in the source
    n_shot: int
    kind: Literal["episodes", "cached", "plain"] = "episodes"
    progress: float = 0.0  # 0 at the first step on images, 1 at the last

    @property
    def flat(self) -> Tensor:
        return self.inputs.flatten(0, 3)

    @property
    def flat_labels(self) -> Tensor:
        return self.labels.flatten().repeat(len(self.inputs))


@dataclass(frozen=True)
class Task:
    """Episodes in the space that the method has adapted to each."""

    support: Tensor  # (episodes, way, shot, ...)
    query: Tensor  # (episodes, queries, ...)
    context: Tensor | None = None  # (episodes, dim), if the method sums a task up in a vector

    @property
    def n_way(self) -> int:
        return self.support.shape[1]

    @property
    def prototypes(self) -> Tensor:
        return self.support.mean(dim=2)

    @property
    def support_labels(self) -> Tensor:
        return torch.arange(self.n_way, device=self.query.device).repeat_interleave(self.support.shape[2])

    @property
    def query_labels(self) -> Tensor:
        """For training only, where the queries come class by class."""
        return torch.arange(self.n_way, device=self.query.device).repeat_interleave(self.query.shape[1] // self.n_way)


def episode_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Logits (..., images, way), with the labels (images,) that all episodes share."""
    return F.cross_entropy(logits.flatten(0, -2), labels.expand(logits.shape[:-1]).flatten())


def pool(maps: Tensor) -> Tensor:
    return maps.float().mean(dim=(-2, -1))


class EpisodicMethod(nn.Module):
    """A subclass needs only `classify`. No method sees the labels of the queries that it scores."""

    title: ClassVar[str] = ""
    Options: ClassVar[type[Options]] = Options
    reads_maps: ClassVar[bool] = False  # or only their average
    warms_up: ClassVar[bool] = True  # whether it has layers that can learn from cached maps
    needs_images: ClassVar[bool] = False  # whether its loss needs more than cached maps can give
    fixed_way: ClassVar[bool] = False  # whether its layers limit the number of classes
    plain_share: ClassVar[float] = 0.0  # of the steps, at the start, that take shuffled images in place of episodes
    plain_views: ClassVar[int] = 1
    passes_per_image: ClassVar[float] = 1.0  # through the trunk, for the budget
    episodes_at_once: ClassVar[int] = 16  # in a test on a CPU

    def __init__(self, backbone: Backbone, options: Any, n_classes: int) -> None:
        """`n_classes` counts the source's."""
        super().__init__()
        self.backbone, self.options, self.n_classes = backbone, options, n_classes
        self.dim = backbone.n_features
        self.history: dict[str, Any] = {}

    @property
    def transductive(self) -> bool:
        return self.options.transductive

    @property
    def depth(self) -> int:
        """How many of the backbone's stages are the same for every task."""
        return N_STAGES

    def source_classifier(self) -> nn.Linear:
        """A layer over the source's classes, which starts as the backbone's own if it has one."""
        layer, kept = nn.Linear(self.dim, self.n_classes), self.backbone.classifier
        if kept is not None and kept.out_features == self.n_classes:
            layer.load_state_dict(kept.state_dict())
        return layer

    def trunk(self, images: Tensor) -> Tensor:
        return self.backbone.maps(images, self.depth)

    def maps(self, batch: EpisodeBatch) -> Tensor:
        return batch.flat if batch.kind == "cached" else self.trunk(batch.flat)

    def encode(self, maps: Tensor) -> Tensor:
        """The rest of what can be done for each image alone."""
        return maps if self.reads_maps else pool(maps)

    def adapt(self, support: Tensor, query: Tensor) -> Task:
        return Task(support, query)

    def classify(self, task: Task) -> Tensor:
        """Logits (episodes, queries, way)."""
        raise NotImplementedError

    def task_loss(self, task: Task, batch: EpisodeBatch) -> Tensor:
        return episode_cross_entropy(self.classify(task), task.query_labels)

    def forward(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        """The loss, and the vectors whose spread shows whether training has collapsed."""
        # Each view counts as an episode.
        codes = self.encode(self.maps(batch)).unflatten(0, (-1, *batch.labels.shape[1:]))
        support, query = codes[:, :, : batch.n_shot], codes[:, :, batch.n_shot :].flatten(1, 2)
        order = Permutation.like(support, self.options.permute)
        task = self.adapt(order.apply(support), query)
        task = replace(task, support=order.undo(task.support))

        loss, embeddings = self.task_loss(task, batch), task.support.flatten(3).flatten(1, 2).float()
        if self.options.metric_loss:
            first, second = relations(embeddings).chunk(2)
            loss = loss + metric_loss(first, second, self.options.relation_temperature, self.options.relative_distances)
        return loss, embeddings.flatten(0, 1)

    def after_step(self) -> None:
        """Called after each update of the weights."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm2d) and (self.options.frozen_statistics or not self.options.trunk_rate):
                layer.eval()
        return self
