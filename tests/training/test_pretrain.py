import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cdfsl_lib as cd
from cdfsl_lib import hardware
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.models.pretraining import SSL_METHODS, Method
from cdfsl_lib.training import loop
from cdfsl_lib.training.batches import Batches
from cdfsl_lib.training.pretrain import CollapseWarning
from cdfsl_lib.training.schedules import halving_on_plateau, tenfold_drops


@pytest.fixture
def train(digits):
    def call(scheme="ssl", **changes):
        data = {"target": digits[0].subset(range(0, 359, 9))} if scheme != "sl" else {}
        settings = {"backbone": cd.load_backbone("test_resnet"), "epochs": 1, "image_size": 16, "batch_size": 16}
        return cd.pretrain(scheme, **data | settings | changes)

    return call


def test_the_result_is_a_new_backbone_that_the_seed_decides(train, empty_cache):
    start = cd.load_backbone("test_resnet")
    before, state = start.identity, torch.get_rng_state()
    trained = train(backbone=start)
    assert start.identity == before != trained.identity and not start.history
    assert torch.equal(state, torch.get_rng_state())
    assert train(seed=1).identity != trained.identity


def test_a_finished_run_is_not_repeated(train, monkeypatch):
    first = train()
    monkeypatch.setattr(loop.Training, "run", None)
    assert train().identity == first.identity


def test_self_supervision_never_reads_labels(train, digits):
    images = digits[0].subset(range(40))
    scrambled = cd.ImageSet("scrambled", images.root, images.files, np.arange(40) % 10, images.classes)
    assert train(target=images).identity == train(target=scrambled).identity


def test_a_second_stage_keeps_the_source_classifier(train, photos):
    source = photos.subset(range(0, len(photos), 40))
    first = train("sl", source=source)
    second = train("msl", backbone=first, source=source, learning_rate=1e-12)
    torch.testing.assert_close(second.classifier.weight, first.classifier.weight)
    assert [stage["settings"]["scheme"] for stage in second.history] == ["sl", "msl"]


def test_startup_searches_for_its_rate(train, photos):
    source = photos.subset(range(0, len(photos), 40))
    trained = train("msl+", method="startup", backbone=train("sl", source=source), source=source)
    assert trained.history[-1]["learning_rate"] in cd.PretrainConfig(scheme="msl+", method="startup").learning_rates


def test_selection_keeps_the_best_weights_and_not_the_last():
    class Drift(Method):
        def forward(self, batch):
            return -self.backbone.network.conv1[0].weight.sum(), torch.eye(2)

    method, losses = Drift(cd.load_backbone("test_resnet")), iter([3, 1, 2])
    weight = method.backbone.network.conv1[0].weight
    start, training = weight.detach().clone(), loop.Training(method, torch.optim.SGD([weight]), 3)
    training.run(range, [lambda *_: 1.0], "", selection=loop.Selection(lambda _: next(losses), every=1))
    torch.testing.assert_close(weight.detach(), start + 2)


def test_a_loss_that_is_not_finite_stops_the_run(train, empty_cache):
    with pytest.raises(cd.TrainingError, match=r"not finite.*Lower learning_rate"):
        train(learning_rate=1e30, epochs=100_000)
    assert not list(empty_cache.glob("backbones/*.safetensors"))


def test_a_users_method_trains_and_its_collapse_is_reported(train, monkeypatch):
    class AttractOnly(Method):
        weight = 1

        def __init__(self, backbone):
            super().__init__(backbone)
            self.projector = torch.nn.Linear(backbone.n_features, 8)

        def forward(self, batch):
            z1, z2 = (self.projector(self.backbone(view)) for view in batch.views)
            return -torch.cosine_similarity(z1, z2).mean(), z1

    monkeypatch.setitem(SSL_METHODS, "mine", AttractOnly)
    with pytest.warns(CollapseWarning, match="collapsed"):
        collapsed = train(method="mine", epochs=15, milestones=[], learning_rate=0.5)
    assert collapsed.history[-1]["collapsed"]

    def edited(self, batch):
        z = self.projector(self.backbone(batch.views[0]))
        return -self.weight * z.std(), z

    first = train(method="mine", learning_rate=1e-3)
    AttractOnly.forward = edited
    second = train(method="mine", learning_rate=1e-3)
    AttractOnly.weight = 100
    assert len({each.identity for each in (first, second, train(method="mine", learning_rate=1e-3))}) == 3


@pytest.mark.parametrize(
    ("scheme", "changes", "message"),
    [
        ("sssl", {}, "Did you mean 'ssl'"),
        ("ssl", {"method": "simclear"}, "Did you mean 'simclr'"),
        ("ssl", {"epoch": 3}, "Did you mean 'epochs'"),
        ("ssl", {"epochs": 0}, "epochs cannot be 0"),
        ("ssl", {"budget": 100}, "Give one of them"),
        ("ssl", {"gamma": 2}, "gamma cannot be 2"),
        ("ssl", {"method": "startup"}, 'Use the scheme "msl\\+"'),
        ("ssl", {"backbone": "resnet18"}, "load_backbone"),
        ("ssl", {"device": "tpu"}, "Unknown device"),
        ("sl", {}, "needs source"),
        ("sl->ssl", {}, "Call pretrain twice"),
        ("msl+", {}, "needs method="),
    ],
)
def test_mistakes_are_refused_before_any_work(scheme, changes, message, train, empty_cache):
    with pytest.raises(cd.InputError, match=message):
        train(scheme, **changes)
    assert not (empty_cache / "pixels").exists()


def test_an_epoch_shows_each_target_image_once_and_the_source_carries_on(digits):
    pixels, config = Pixels(digits[0], 16), cd.PretrainConfig(scheme="msl", epochs=2, batch_size=4, image_size=8)
    batches = Batches(config, (pixels, np.arange(20)), (pixels, np.arange(12)), torch.device("cpu"))
    first, second = torch.cat([batch.target_indices for batch in batches(0, batches.n_steps)]).view(2, 12).tolist()
    assert sorted(first) == sorted(second) == list(range(12)) and first != second
    drawn = [batches.source.draw(step, batches.device)[0] for step in range(5)]
    assert sorted(np.concatenate(drawn)) == list(range(20))


@given(st.sampled_from(["ssl", "msl"]), st.sampled_from(list(SSL_METHODS)), st.integers(5000, 10**6))
def test_a_budget_buys_every_method_the_same_passes(scheme, method, budget):
    config = cd.PretrainConfig(scheme=scheme, method=method, budget=budget)
    sizes = 1000 * config.uses_source, 1000
    assert config.n_steps(*sizes) * config.passes_per_step(*sizes) == pytest.approx(budget, abs=128)


def test_the_papers_schedules():
    def drops(schedule, n_steps):
        return [step for step in range(1, n_steps) if schedule(step, None) != schedule(step - 1, None)]

    milestones = cd.PretrainConfig(scheme="ssl").recipe.milestones
    assert drops(tenfold_drops(0.1, milestones, 1000), 1000) == [400, 600, 800]
    assert drops(tenfold_drops(0.1, milestones, 2000), 2000) == [800, 1200, 1600]
    assert drops(tenfold_drops(0.1, milestones, 2000, cycles=2), 2000) == [400, 600, 800, 1000, 1400, 1600, 1800]
    assert tenfold_drops(0.1, milestones, 1000)(999, None) == pytest.approx(1e-4)


def test_a_plateau_halves_the_rate_whether_or_not_the_run_was_resumed():
    flat, schedule = torch.ones(100), halving_on_plateau(0.1, steps_per_epoch=2)
    rates = [schedule(step, flat[:step]) for step in range(100)]
    assert (rates[23], rates[24]) == (0.1, 0.05)
    assert halving_on_plateau(0.1, 2)(99, flat) == rates[99] == 0.025


@pytest.mark.parametrize(
    ("cuda", "mps", "native", "expected"),
    [
        (True, False, True, "cuda torch.bfloat16"),
        (True, False, False, "cuda torch.float16"),
        (False, True, True, "mps torch.float32"),
        (False, False, False, "cpu torch.float32"),
    ],
)
def test_the_device_is_chosen_and_bf16_only_where_native(cuda, mps, native, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0) if native else (7, 5))
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert hardware.choose_hardware().identity == expected
