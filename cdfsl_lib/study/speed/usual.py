"""The usual PyTorch recipe, written the obvious way. Benchmarks time it, and tests hold the fast code to it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import models, transforms

from cdfsl_lib.data.augment import AUGMENTATIONS
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.pretraining import Batch
from cdfsl_lib.samplers import Episodes
from cdfsl_lib.study.speed import RESNET_DEPTHS
from cdfsl_lib.training.config import PretrainConfig
from cdfsl_lib.training.methods import build_method, build_optimizer

STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def torchvision_transform(name: str, size: int) -> Callable[[Image.Image], Tensor]:
    if (policy := AUGMENTATIONS[name]) is None:
        return transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(size, scale=(policy.min_area, 1.0)),
            transforms.RandomRotation(policy.max_degrees, transforms.InterpolationMode.BILINEAR)
            if policy.max_degrees
            else nn.Identity(),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, policy.max_hue_shift)], policy.jitter),
            transforms.RandomGrayscale(policy.grayscale),
            transforms.RandomApply([transforms.GaussianBlur(5)], policy.blur),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
        ]
    )


class Files(Dataset[tuple[int, list[Tensor]]]):
    def __init__(self, paths: Sequence[Path], views: Sequence[Callable[[Image.Image], Tensor]]) -> None:
        self.paths, self.transforms = paths, views

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[int, list[Tensor]]:
        image = Image.open(self.paths[index]).convert("RGB")
        return index, [transforms.functional.normalize(transform(image), **STATISTICS) for transform in self.transforms]


def loader(files: Files, batches: Iterable[list[int]]) -> Iterator[Any]:
    return iter(DataLoader(files, batch_sampler=batches, num_workers=min(8, os.cpu_count() or 1)))


class PlainResNet(Backbone):
    """torchvision's network in fp32, in its default memory layout."""

    def __init__(self, name: str) -> None:
        block = models.resnet.Bottleneck if name == "resnet50" else models.resnet.BasicBlock
        network = models.ResNet(block, RESNET_DEPTHS[name])
        super().__init__(name, SimpleNamespace(num_features=network.fc.in_features, pretrained_cfg=STATISTICS))
        network.fc = nn.Identity()
        self.network = network

    def normalise(self, images: Tensor) -> Tensor:
        return images  # the loader has done it

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)


def train(config: PretrainConfig, name: str, images: ImageSet, device: torch.device, n_steps: int) -> None:
    """Train the same method, with `images` as both source and target."""
    backbone = PlainResNet(name)
    method = build_method(config, backbone, images.classes, lambda: torch.zeros(len(images), backbone.n_features))
    optimizer = build_optimizer(config, method.to(device), fused=None)
    for_source, *for_views = config.augmentations

    def stream(augmentations: list[str], used: bool) -> Iterator[Any]:
        if not used:
            return repeat((torch.empty(0, dtype=torch.long), [torch.empty(0)]))
        batch_size = config.batch_sizes(len(images), len(images))[0]
        order = torch.tensor(list(RandomSampler(images.files, num_samples=batch_size * n_steps)))
        views = [torchvision_transform(each, config.image_size) for each in augmentations]
        return loader(Files(images.paths, views), order.view(n_steps, -1).tolist())

    sources, targets = stream([for_source], config.uses_source), stream(for_views, config.uses_target)
    labels = torch.tensor(images.labels.tolist())
    for _ in range(n_steps):
        (source_indices, (source,)), (target_indices, views) = next(sources), next(targets)
        views, source_labels = tuple(view.to(device) for view in views), labels[source_indices].to(device)
        loss, _ = method(Batch(views, target_indices.to(device), source.to(device), source_labels, progress=0.5))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        method.after_step()
        loss.item()


def train_probe(layer: nn.Linear, support: Tensor, labels: Tensor, batches: Iterable[Tensor]) -> nn.Linear:
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.01, momentum=0.9, dampening=0.9, weight_decay=0.001)
    for batch in batches:
        optimizer.zero_grad()
        F.cross_entropy(layer(support[batch]), labels[batch]).backward()
        optimizer.step()
    return layer


def probe_accuracy(support: Tensor, query: Tensor) -> float:
    """One episode, from features (way, shot, dim) and (way, query, dim)."""
    n_way, n_shot, dim = support.shape
    classes = torch.arange(n_way, device=support.device)
    batches = (batch for _ in range(100) for batch in torch.randperm(n_way * n_shot).split(4))
    layer = nn.Linear(dim, n_way, device=support.device)
    train_probe(layer, support.flatten(0, 1), classes.repeat_interleave(n_shot), batches)
    return 100 * (layer(query).argmax(dim=2) == classes[:, None]).float().mean().item()


def episode_accuracies(
    name: str, images: ImageSet, episodes: Episodes, size: int, device: torch.device
) -> Iterator[float]:
    """Decode and embed each episode's images afresh, then train its probe."""
    backbone, n_shot = PlainResNet(name).to(device).eval(), episodes.support.shape[2]
    indices = torch.cat([episodes.support, episodes.query], dim=2)
    for _, (pixels,) in loader(Files(images.paths, [torchvision_transform("none", size)]), indices.flatten(1).tolist()):
        parts = pixels.to(device).unflatten(0, indices.shape[1:]).tensor_split([n_shot], dim=1)
        with torch.no_grad():
            support, query = (backbone(part.flatten(0, 1)).unflatten(0, part.shape[:2]) for part in parts)
        yield probe_accuracy(support, query)
