"""What every registered method must do."""

import copy
from functools import cache

import numpy as np
import pytest
import torch

import cdfsl_lib as cd
from cdfsl_lib.models.episodic import EPISODIC_METHODS
from cdfsl_lib.models.episodic.options import NormalisedOptions
from cdfsl_lib.training import loop
from cdfsl_lib.training.episodic.selection import Validation

every_method = pytest.mark.parametrize("name", EPISODIC_METHODS)
SMALL = {"n_way": 3, "n_shots": (2,), "n_query": 2, "image_size": 16, "episodes_per_step": 2, "halvings": 0}
SMALL |= {"augmentation": "none", "precision": "fp32"}
FROZEN_TRUNK = ("leo", "awgim")


@cache
def digits():
    """Three digits: images to train on, and others to test on."""
    images = cd.load_dataset("demo_digits")
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(images.labels, [3, 8, 9])))
    return images.subset(chosen[:120]), images.subset(chosen[120:240])


@cache
def trunk():
    """Random weights, with the batch statistics of the data: so those are not what a method seems to learn."""
    settings = {"epochs": 8, "batch_size": 30, "image_size": 16, "augmentation": "none", "learning_rate": 1e-9}
    return cd.pretrain("sl", backbone=cd.load_backbone("test_resnet"), source=digits()[0], **settings)


def train(name, **settings):
    extra = {"adapted_stages": 1} if name == "maml" else {}
    return cd.meta_train(name, backbone=trunk(), source=digits()[0], **SMALL | extra | settings)


def accuracy(model):
    images = digits()[1]
    return cd.encode(model, images, precision="fp32").score(cd.sample_episodes(images.labels, 3, 2, 5, 60)).mean


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


@every_method
def test_it_learns(name):
    rates = {"learning_rate": 0.003, "trunk_rate": 0 if name in FROZEN_TRUNK else 0.003}
    before = accuracy(train(name, episodes=2, learning_rate=1e-9, trunk_rate=0))
    after = accuracy(train(name, episodes=100, **rates))
    assert after > max(before + 5, 45)


@every_method
def test_it_repeats_saves_and_resumes(name, tmp_path, monkeypatch):
    def run(cache, seed=0):
        monkeypatch.setenv("CDFSL_CACHE", str(tmp_path / cache))
        torch.rand(3)  # the caller's random state must not matter
        options = {"episodes": 4, "warm_up": 2, "validations": 2, "validation_episodes": 2, "augmentation": "t3s"}
        return train(name, validation=digits()[1].subset(range(24)), seed=seed, **options)

    trunk()
    unbroken, save, steps, spread = run("unbroken"), loop.Training._save, [], loop.feature_spread
    assert not same_weights(unbroken, run("unbroken", seed=1))

    def save_and_stop(training, path):
        if training.step == training.n_steps - 1:
            save(training, path)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "MIN_SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(loop, "MAX_SHARE_OF_TIME_SAVING", 1e9)
        patch.setattr(loop.Training, "_save", save_and_stop)
        run("broken")
    monkeypatch.setattr(loop, "feature_spread", lambda vectors: steps.append(1) or spread(vectors))
    resumed = run("broken")
    assert len(steps) == 1
    assert same_weights(resumed, unbroken) and resumed.history == unbroken.history

    cd.save_model(resumed, tmp_path / "model.safetensors")
    loaded = cd.load_model(tmp_path / "model.safetensors")
    assert type(loaded) is type(resumed) and loaded.options == resumed.options and same_weights(loaded, resumed)


def awake(model):
    """Heads and gates that start at zero would hide any dependence."""
    for weights in model.parameters():
        if not weights.any():
            weights.data.normal_(std=0.1)
    return model.eval()


TRANSDUCTIVE = [name for name, cls in EPISODIC_METHODS.items() if issubclass(cls.Options, NormalisedOptions)]


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in EPISODIC_METHODS] + [(name, {"batch_statistics": True}) for name in TRANSDUCTIVE],
)
@torch.no_grad()
def test_its_declared_independence_from_other_queries_is_true(name, options, build, codes):
    model = awake(build(name, **options))
    support, query = codes(model, n_episodes=1)
    changed = torch.cat([query[:, :1], 3 * support.flatten(1, 2)[:, :4]], dim=1)
    first, second = (model.classify(model.adapt(support, each))[0, 0] for each in (query, changed))
    assert first.std() > 0
    assert model.transductive == bool(options) == bool((first - second).abs().max() > 0.02 * first.std())


@every_method
@torch.no_grad()
def test_a_batch_of_episodes_equals_a_loop(name, build, codes):
    model = awake(build(name))
    support, query = codes(model, n_episodes=3, n_shot=1)  # the probes draw a start for each episode
    together = model.classify(model.adapt(support, query))
    episodes = range(1 if name.startswith("baseline") else 3)
    looped = torch.cat([model.classify(model.adapt(support[[each]], query[[each]])) for each in episodes])
    torch.testing.assert_close(together[: len(looped)], looped, rtol=1e-3, atol=1e-4)


@every_method
def test_the_metric_loss_attaches_to_any_episodic_encoder(name, build, batch):
    if EPISODIC_METHODS[name].plain_share == 1:
        with pytest.raises(cd.InputError, match="no episodes"):
            train(name, metric_loss=True)
        return
    losses = []
    for metric_loss in (False, True):
        model = build(name, metric_loss=metric_loss, **{"consistency": "softmax"} if name in ("t3s", "lgm") else {})
        losses.append(model(batch(n_views=2, size=16))[0])
    assert losses[1] > losses[0]


def test_validation_keeps_the_best_weights_after_the_warm_up(monkeypatch):
    seen, accuracies = [], iter([90, 80, 40, 60, 50])

    def validate(_, model):
        seen.append(copy.deepcopy(model))
        return {"accuracy": next(accuracies)}

    monkeypatch.setattr(Validation, "__call__", validate)
    options = {"episodes_per_step": 1, "warm_up": 2, "episodes": 3, "validations": 5}
    kept = train("feat", validation=digits()[1], **options)
    assert [same_weights(kept, each) for each in seen] == [False, False, False, True, False]
