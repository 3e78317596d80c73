import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge

from cdfsl_lib.models import heads
from cdfsl_lib.study.speed.usual import train_probe


def supports(n_way, n_shot, dim, seed=0):
    torch.manual_seed(seed)
    labels = torch.arange(n_way).repeat_interleave(n_shot)
    x = (torch.randn(2, n_way, dim)[:, labels] + torch.randn(2, len(labels), dim)).relu()
    return x, labels, F.one_hot(labels).float()


@settings(max_examples=8)
@given(st.integers(2, 5), st.integers(1, 5), st.sampled_from([3, 64]), st.integers(0, 100))
def test_the_probe_equals_torch_sgd_episode_by_episode(n_way, n_shot, dim, seed):
    x, labels, y = supports(n_way, n_shot, dim, seed)
    layers = [torch.nn.Linear(dim, n_way) for _ in x]
    start = torch.stack([each.weight.data.T for each in layers]), torch.stack([each.bias.data[None] for each in layers])
    batches = [batch for _ in range(100) for batch in torch.randperm(len(labels)).split(4)]
    for weight, bias, layer, support in zip(*heads.sgd_in_the_dual(x, y, start, batches), layers, x, strict=True):
        train_probe(layer, support, labels, batches)
        torch.testing.assert_close(weight.T, layer.weight.data, atol=2e-5, rtol=1e-4)
        torch.testing.assert_close(bias[0], layer.bias.data, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(("n_shot", "n_steps"), [(1, 200), (5, 700)])
def test_the_probe_takes_the_papers_steps_from_torchs_initialisation(n_shot, n_steps, monkeypatch):
    monkeypatch.setattr(heads, "sgd_in_the_dual", lambda x, y, start, batches: (start[0], list(batches)))
    x, _, y = supports(5, n_shot, 400)
    start, batches = heads.linear_probe(x, y, torch.Generator().manual_seed(0))
    assert len(batches) == n_steps
    assert (torch.cat(batches).bincount() == 100).all()
    assert 0.049 < start.abs().max() <= 0.05


def test_prototype_picks_the_nearest_mean():
    x, _, y = supports(4, 3, 8)
    weight, bias = heads.prototype(x, y, None)
    queries = torch.randn(2, 50, 8)
    nearest = torch.cdist(queries, x.view(2, 4, 3, 8).mean(dim=2)).argmin(dim=2)
    assert torch.equal((queries @ weight + bias).argmax(dim=2), nearest)


@pytest.mark.parametrize(("n_shot", "dim"), [(1, 32), (5, 32), (10, 6)])
def test_ridge_and_logistic_equal_scikit_learns(n_shot, dim):
    x, labels, y = supports(4, n_shot, dim)
    queries = torch.rand(20, dim)
    ridge, logistic = (
        queries @ weight + bias for weight, bias in (heads.ridge(x, y, None), heads.logistic(x, y, None))
    )
    for episode, support in enumerate(x):
        penalty = heads.RIDGE_PENALTY * support.var(dim=0, correction=0).sum().item()
        assert ridge[episode].numpy() == pytest.approx(Ridge(penalty).fit(support, y).predict(queries), abs=1e-4)
        expected = LogisticRegression(tol=1e-8, max_iter=1000).fit(support.double(), labels).predict_proba(queries)
        assert logistic[episode].softmax(dim=1).numpy() == pytest.approx(expected, abs=3e-3)


def test_the_cosine_probe_equals_sgd_on_a_direction_and_a_length():
    x, labels, y = supports(3, 2, 16)
    x = F.normalize(x, dim=2)
    (start, _), batches = heads.start_and_batches(x, y, torch.Generator().manual_seed(0))
    direction, length = start[0].clone().requires_grad_(), start[0].norm(dim=0).requires_grad_()
    optimizer = torch.optim.SGD([direction, length], lr=0.01, momentum=0.9, dampening=0.9, weight_decay=0.001)
    for batch in batches:
        optimizer.zero_grad()
        F.cross_entropy(2 * length * (x[0, batch] @ F.normalize(direction, dim=0)), labels[batch]).backward()
        optimizer.step()
    weight, _ = heads.cosine_probe(x, y, torch.Generator().manual_seed(0))
    torch.testing.assert_close(weight[0], 2 * length * F.normalize(direction, dim=0), atol=1e-4, rtol=1e-3)
