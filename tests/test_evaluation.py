import numpy as np
import pandas as pd
import pytest
import torch

import cdfsl_lib as cd
from cdfsl_lib import evaluation
from cdfsl_lib.models.heads import HEADS
from cdfsl_lib.study.speed import usual


@pytest.fixture(scope="module")
def problem():
    random, labels = np.random.default_rng(0), np.repeat(np.arange(8), 40)
    features = random.normal(size=(8, 512))[labels] * (labels[:, None] / 9) + random.normal(size=(320, 512))
    return torch.from_numpy(features).float(), cd.sample_episodes(labels, n_shot=2, n_episodes=20)


def test_features_equal_the_usual_recipes(digits):
    images, backbone, plain = (
        digits[0].subset(range(0, 300, 30)),
        cd.load_backbone("resnet10"),
        usual.PlainResNet("resnet10"),
    )
    plain.network.load_state_dict(backbone.network.state_dict())
    files = usual.Files(images.paths, [usual.torchvision_transform("none", 40)])
    expected = plain.eval()(torch.stack([files[index][1][0] for index in range(len(images))])).detach()
    for precision, tolerance in [("fp32", 0.01), ("bf16", 0.03)]:
        features = cd.embed(backbone.train(), images, 40, precision=precision)
        assert features.dtype == torch.float32
        assert (features - expected).norm() < tolerance * expected.norm()


def test_an_images_features_ignore_its_batch_mates(digits):
    backbone = cd.load_backbone("resnet10")
    together, alone = (cd.embed(backbone, digits[0].subset(part), 24, precision="fp32") for part in ([7, 8, 90], [7]))
    torch.testing.assert_close(together[:1], alone)


def test_features_are_cached_until_the_weights_change(digits, monkeypatch):
    backbone, calls, compute = cd.load_backbone("test_resnet", seed=11), [], evaluation.compute_features
    monkeypatch.setattr(evaluation, "compute_features", lambda *arguments: calls.append(1) or compute(*arguments))
    first = cd.embed(backbone, digits[0], 16)
    assert torch.equal(cd.embed(backbone, digits[0], 16), first) and len(calls) == 1
    next(backbone.parameters()).data *= 2
    assert not torch.equal(cd.embed(backbone, digits[0], 16), first)


def test_the_probe_scores_as_a_loop_over_episodes_does(problem):
    features, episodes = problem
    torch.manual_seed(0)
    looped = np.array(list(map(usual.probe_accuracy, features[episodes.support], features[episodes.query])))
    ours = cd.evaluate(features, episodes).per_episode
    assert abs((ours - looped).mean()) < 1.5 and np.corrcoef(ours, looped)[0, 1] > 0.8


@pytest.mark.parametrize("head", HEADS)
def test_each_head_learns_and_judges_each_query_alone(head, problem):
    features, episodes = problem
    whole = cd.evaluate(features, episodes, head)
    halves = [cd.Episodes(episodes.support, part, len(features)) for part in episodes.query.split(5, dim=2)]
    assert whole.mean > 45
    assert np.mean([cd.evaluate(features, part, head).per_episode for part in halves], 0) == pytest.approx(
        whole.per_episode
    )


def test_chunks_do_not_change_the_result(problem, monkeypatch):
    expected = cd.evaluate(*problem, head="ridge").per_episode
    monkeypatch.setattr(evaluation, "VALUES_PER_FIT", 40_000)
    monkeypatch.setattr(evaluation, "VALUES_PER_PREDICTION", 120_000)
    assert (cd.evaluate(*problem, head="ridge").per_episode == expected).all()


def test_mistakes_are_explained(problem, digits):
    features, episodes = problem
    with pytest.raises(cd.InputError, match="320 labels"):
        cd.evaluate(torch.cat([features, features]), episodes)
    with pytest.raises(cd.InputError, match="Did you mean 'linear'"):
        cd.evaluate(features, episodes, "liner")
    with pytest.raises(cd.InputError, match="load_dataset"):
        cd.embed(cd.load_backbone("test_resnet"), "eurosat")
    with pytest.raises(cd.InputError, match="image_size"):
        cd.embed(cd.load_backbone("test_resnet"), digits[0], 100_000)


def test_numpy_and_pandas_values_serve_as_well(problem, digits):
    features, episodes = problem
    expected = cd.evaluate(features, episodes, seed=1).mean
    assert cd.evaluate(pd.DataFrame(features.numpy()), episodes, seed=np.int64(1)).mean == expected
    assert len(cd.embed(cd.load_backbone("test_resnet", seed=np.int64(1)), digits[0], np.int64(16))) == len(digits[0])
