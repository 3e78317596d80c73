"""The GPU path: as much of it as a CPU can run, and the rest where there is a GPU."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

import cdfsl_lib as cd
from cdfsl_lib.data import pixels as pixels_module
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.hardware import Hardware
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic import EPISODIC_METHODS
from cdfsl_lib.training.batches import Batches
from cdfsl_lib.training.pretrain import Stage

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
SCHEMES = [("ssl", "simclr"), ("ssl", "moco"), ("ssl", "byol"), ("msl", "simsiam"), ("msl+", "dynamic_distillation")]


@pytest.fixture
def steps(photos):
    """A training run and its batches, on any device."""

    def start(scheme, method, device, precision=torch.float32):
        backbone, images = cd.load_backbone("test_resnet"), photos.subset(range(0, len(photos), 40))
        backbone.classifier_for(photos.classes)
        config = cd.PretrainConfig(scheme=scheme, method=method, image_size=16, batch_size=8)
        stage = Stage(config, backbone, images if config.uses_source else None, images, Hardware(device, precision))
        return stage._start(4), stage._batches()[0]

    return start


@pytest.mark.parametrize(("scheme", "method"), SCHEMES)
def test_a_step_reads_nothing_back(scheme, method, steps, monkeypatch):
    """Tensors on the meta device have no values, so any read raises."""
    monkeypatch.setattr(Backbone, "autocast", lambda _: nullcontext())
    monkeypatch.setattr(
        "cdfsl_lib.training.pretrain.build_optimizer", lambda _, m, fused: torch.optim.SGD(m.parameters())
    )
    training, batches = steps(scheme, method, torch.device("meta"))
    training.take_step(next(batches(0, 1)))
    assert training.step == 1
    with pytest.raises(RuntimeError):
        training.log[0, 0].item()


def test_resident_pixels_give_the_same_batches(image_set, monkeypatch):
    random, cpu = np.random.default_rng(0), torch.device("cpu")
    images = image_set([random.integers(256, size=(*random.integers(10, 40, 2), 3), dtype=np.uint8) for _ in range(9)])
    config = cd.PretrainConfig(scheme="ssl", image_size=16, batch_size=3)
    monkeypatch.setattr(pixels_module, "FILES_PER_ROUND", 4)
    views = []
    for room in (100, 10**6):
        monkeypatch.setattr(pixels_module, "room_on", lambda _, room=room: room)
        pixels = Pixels(images, 32).keep_on(cpu)
        assert (pixels._resident is not None) == (room > 100)
        views.append([batch.views for batch in Batches(config, None, (pixels, np.arange(9)), cpu)(0, 3)])
    torch.testing.assert_close(*views)


def test_fp16_scales_its_gradients_and_resumes_the_scale(steps, tmp_path):
    training, batches = steps("ssl", "simclr", torch.device("cpu"), torch.float16)
    training.scaler._init_scale = 2.0**100  # far too large: the step must be skipped, and the scale fall
    weights = [each.clone() for each in training.method.parameters()]
    training.take_step(next(batches(0, 1)))
    assert all(map(torch.equal, weights, training.method.parameters()))
    assert not any(state["momentum_buffer"].any() for state in training.optimizer.state.values())
    training._save(tmp_path / "checkpoint")
    resumed, _ = steps("ssl", "simclr", torch.device("cpu"), torch.float16)
    resumed._resume(tmp_path / "checkpoint")
    assert resumed.scaler.get_scale() == 2.0**99


@pytest.mark.parametrize(
    ("most", "train", "message"),
    [
        (40, lambda **data: cd.pretrain("sl", batch_size=128, **data), "batch_size=128. batch_size=32 fits"),
        (1, lambda **data: cd.pretrain("sl", **data), "No smaller value fits"),
        (250, lambda **data: cd.meta_train("protonet", episodes_per_step=8, **data), "episodes_per_step=2 fits"),
    ],
)
def test_running_out_of_memory_names_a_size_that_fits(most, train, message, photos, empty_cache, monkeypatch):
    normalise = Backbone.normalise

    def limited(backbone, images):
        if len(images) > most:
            raise torch.OutOfMemoryError
        return normalise(backbone, images)

    monkeypatch.setattr(Backbone, "normalise", limited)
    with pytest.raises(cd.InputError, match=message):
        train(backbone=cd.load_backbone("test_resnet"), source=photos, image_size=16)
    assert not list(empty_cache.glob("[bm]*/*.safetensors")), "nothing was trained at another size"


@needs_gpu
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("scheme", "method"), SCHEMES)
def test_a_step_never_waits_for_the_gpu(scheme, method, precision, steps):
    training, batches = steps(scheme, method, torch.device("cuda"), precision)
    stream = batches(0, 4)
    training.take_step(next(stream))
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in stream:
            training.take_step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert training.log.isfinite().all()


@needs_gpu
def test_the_gpu_agrees_with_the_cpu(steps, digits):
    losses = []
    for device in ("cpu", "cuda"):
        training, batches = steps("ssl", "simclr", torch.device(device))
        training.run(batches, [lambda *_: 0.01], "agreeing")
        losses.append(training.log[:, 0].cpu())
    torch.testing.assert_close(*losses, rtol=0.02, atol=0)
    features = [cd.embed(cd.load_backbone("resnet10"), digits[0], 32, device=device) for device in ("cpu", "cuda")]
    assert torch.cosine_similarity(*features).min() > 0.999


@needs_gpu
@pytest.mark.parametrize("name", EPISODIC_METHODS)
def test_every_episodic_method_trains_and_scores_on_the_gpu(name, photos):
    settings = {"image_size": 32, "episodes": 4, "episodes_per_step": 2, "n_query": 2, "device": "cuda"}
    model = cd.meta_train(name, backbone=cd.load_backbone("resnet10_half"), source=photos, **settings)
    episodes = cd.sample_episodes(photos.labels, 5, 1, 5, 50)
    on_cpu, on_gpu = (
        cd.encode(model, photos, device=each, precision="fp32").score(episodes) for each in ("cpu", "cuda")
    )
    assert abs(on_cpu.mean - on_gpu.mean) < 3
