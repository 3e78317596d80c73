"""The timed jobs of the episodic methods, and the usual way to train and test T3S: one episode at a time, in fp32."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torchvision import transforms

import cdfsl_lib as cd
from cdfsl_lib.episodic_evaluation import ZOOM
from cdfsl_lib.hardware import choose_hardware
from cdfsl_lib.models.episodic import EpisodeBatch, EpisodicMethod
from cdfsl_lib.models.episodic.files import method_class
from cdfsl_lib.samplers import draw_images, usable_classes
from cdfsl_lib.study.experiments import EpisodicStage
from cdfsl_lib.study.parameters import Parameters
from cdfsl_lib.study.speed import PROBE_SHOT, T3S_TRUNK, usual
from cdfsl_lib.study.speed.clock import Timing, step_seconds
from cdfsl_lib.study.stages import episodic_stage
from cdfsl_lib.study.timings import seconds
from cdfsl_lib.training.episodic.train import build_optimizer

IMAGES_PER_CLASS = 40  # of the set that is trained on
LEAST_SECONDS_OF_TESTING = 0.25


def timed_stage(method: str, parameters: Parameters, image_size: int) -> EpisodicStage:
    """Steps of the main training only, all at five shots, so that they cost the same."""
    changes = {"image_size": image_size, "n_shots": (PROBE_SHOT,), "warm_up": 0, "episodes": 1}
    return episodic_stage(method, parameters, changes)


def usual_model(stage: EpisodicStage, images: cd.ImageSet, device: torch.device) -> EpisodicMethod:
    return method_class(stage.method)(usual.PlainResNet(T3S_TRUNK), stage.options, len(images.classes)).to(device)


def usual_training(stage: EpisodicStage, images: cd.ImageSet, device: torch.device, n_steps: int) -> None:
    options, model = stage.options, usual_model(stage, images, device)
    optimizer = build_optimizer(model, fused=None)
    members, _ = usable_classes(images.labels, options.n_way, PROBE_SHOT, options.n_query)
    drawn = draw_images(members, (n_steps * options.episodes_per_step, options.n_way, PROBE_SHOT + options.n_query), 0)
    files = usual.Files(
        images.paths, [usual.torchvision_transform(options.augmentation, options.image_size)] * options.n_views
    )
    for count, (indices, views) in enumerate(usual.loader(files, drawn.reshape(len(drawn), -1).tolist()), start=1):
        shape = 1, *drawn.shape[1:]
        labels = torch.tensor(images.labels[indices].tolist(), device=device).view(shape)
        loss, _ = model(EpisodeBatch(torch.stack(views).to(device).unflatten(1, shape), labels, PROBE_SHOT))
        (loss / options.episodes_per_step).backward()
        loss.item()
        if count % options.episodes_per_step == 0:
            optimizer.step()
            optimizer.zero_grad()


@torch.no_grad()
def usual_accuracies(model: EpisodicMethod, images: cd.ImageSet, episodes: cd.Episodes) -> Iterator[float]:
    """Decode and embed each episode's images afresh."""
    size, device, n_shot = model.options.image_size, model.backbone.mean.device, episodes.support.shape[2]
    steps = [transforms.Resize((int(size * ZOOM),) * 2), transforms.CenterCrop(size), transforms.ToTensor()]
    indices = torch.cat([episodes.support, episodes.query], dim=2)
    for _, (pixels,) in usual.loader(
        usual.Files(images.paths, [transforms.Compose(steps)]), indices.flatten(1).tolist()
    ):
        codes = model.encode(model.trunk(pixels.to(device))).unflatten(0, (1, *indices.shape[1:]))
        task = model.adapt(codes[:, :, :n_shot], codes[:, :, n_shot:].flatten(1, 2))
        yield 100 * (model.classify(task).argmax(dim=2) == task.query_labels).float().mean().item()


class Bench:
    def __init__(self, parameters: Parameters, trunk: str) -> None:
        self.trunk = trunk
        self.parameters, self.device = parameters, choose_hardware(parameters.device).device
        self.placement: dict[str, Any] = {"device": parameters.device, "precision": parameters.precision}
        self.images = cd.load_dataset(parameters.target, partial=parameters.partial)
        labels = np.asarray(self.images.labels)
        self.source = self.images.subset(
            np.concatenate([np.flatnonzero(labels == each)[:IMAGES_PER_CLASS] for each in np.unique(labels)])
        )
        self.model: EpisodicMethod

    def train(self, stage: EpisodicStage, n_steps: int) -> None:
        settings = stage.settings | self.placement
        settings["episodes"] = n_steps * stage.options.episodes_per_step
        self.model = cd.meta_train(stage.method, backbone=cd.load_backbone(self.trunk), source=self.source, **settings)

    def episodes(self, images: cd.ImageSet, n_shot: int, count: int) -> cd.Episodes:
        return cd.sample_episodes(images.labels, self.parameters.n_way, n_shot, self.parameters.n_query, count)


def t3s(ours: bool, parameters: Parameters) -> Iterator[Timing]:
    bench, stage = Bench(parameters, T3S_TRUNK), timed_stage("t3s", parameters, parameters.episodic_size)
    train = partial(bench.train, stage) if ours else partial(usual_training, stage, bench.source, bench.device)
    yield "t3s/step", step_seconds(train, parameters.timed_steps * (4 if ours else 1), bench.device)
    if ours:
        started = time.perf_counter()
        encoded = cd.encode(
            bench.model, images := cd.load_dataset(parameters.target, partial=parameters.partial), **bench.placement
        )
        for n_shot in parameters.n_shots:
            encoded.score(bench.episodes(images, n_shot, parameters.n_episodes))
        yield "t3s/files", {"seconds": time.perf_counter() - started}
        return
    model, total = usual_model(stage, bench.images, bench.device).eval(), 0.0
    for n_shot in parameters.n_shots:
        accuracies = usual_accuracies(
            model, bench.images, bench.episodes(bench.images, n_shot, parameters.timed_episodes + 1)
        )
        next(accuracies)  # warms up
        total += seconds(list, accuracies) * parameters.n_episodes / parameters.timed_episodes
    yield "t3s/files", {"seconds": total}


def competitors(ours: bool, parameters: Parameters) -> Iterator[Timing]:
    """Seconds for one five-shot episode: to train on it, and to score it once its images are encoded."""
    bench = Bench(parameters, parameters.episodic_backbone)
    for method in [*parameters.competitors, "t3s"]:
        stage = timed_stage(method, parameters, parameters.competitor_size)
        step = step_seconds(partial(bench.train, stage), 2 * parameters.timed_steps, bench.device)["seconds"]
        encoded, count, taken = cd.encode(bench.model, bench.source, **bench.placement), 1, 0.0
        while taken < LEAST_SECONDS_OF_TESTING and count < parameters.n_episodes:
            count = min(4 * count, parameters.n_episodes)
            taken = seconds(encoded.score, bench.episodes(bench.source, PROBE_SHOT, count))
        yield method, {"seconds": step / stage.options.episodes_per_step, "test": taken / count}
