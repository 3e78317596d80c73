import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import cdfsl_lib as cd
from cdfsl_lib import losses
from cdfsl_lib.models.episodic.generated import GeneratedConv
from cdfsl_lib.models.episodic.permutations import Permutation

seeds = st.integers(0, 1000)


def noise(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("options", [{}, {"residual": False, "kernel": 3, "flatten": True, "trunk_stages": 4}])
def test_gradients_reach_trunk_context_and_generator(options, build, batch):
    model = build("t3s", **options)
    model(batch(n_views=2, size=64))[0].backward()
    for part in (model.backbone.stages()[0], model.context, model.first, model.second):
        assert all(weights.grad.abs().sum() > 0 for weights in part.parameters() if weights.dim() > 1)


@pytest.mark.parametrize("kernel", [1, 3])
def test_generated_layers_are_a_convolution_for_each_episode(kernel):
    layer, maps, z = GeneratedConv(8, 5, 6, kernel), noise(0, 3, 4, 7, 7, 5), noise(1, 3, 8)
    for own, batched, filters, biases in zip(maps, layer(maps, z), *layer.weights(z), strict=True):
        torch.testing.assert_close(filters.norm(dim=1), torch.ones(6))
        kernels = filters.view(6, kernel, kernel, 5).permute(0, 3, 1, 2)
        expected = F.conv2d(own.permute(0, 3, 1, 2), kernels, biases[0], padding="same")
        torch.testing.assert_close(batched, expected.permute(0, 2, 3, 1))


@pytest.mark.parametrize(("context", "ignores_order"), [("average", True), ("3d", False)])
@torch.no_grad()
def test_only_the_averaging_context_ignores_order(context, ignores_order, build, codes):
    model = build("t3s", context=context).eval()
    support = noise(0, *codes(model)[0].shape)
    first, second = model.task_context(support), model.task_context(support.flip(1))
    assert torch.allclose(first, second, atol=1e-6) == ignores_order


@pytest.mark.parametrize(("n_way", "n_shot"), [(2, 1), (7, 3)])
def test_one_model_serves_any_way_and_shot(n_way, n_shot, build, codes):
    model = build("t3s").eval()
    assert model.classify(model.adapt(*codes(model, 2, n_way, n_shot))).shape == (2, 6, n_way)


@given(seeds, st.floats(0.05, 2))
def test_the_self_supervised_losses_are_least_when_views_agree(seed, disagreement):
    view = noise(seed, 3, 6, 16)
    other = view + disagreement * noise(seed + 1, 3, 6, 16)

    def metric(first, second, relative):
        return losses.metric_loss(losses.relations(first), losses.relations(second), relative=relative)

    for loss in (
        lambda first, second: losses.task_consistency(first[:, 0], second[:, 0]),
        lambda first, second: losses.gaussian_consistency(first[:, 0], second[:, 0]),
        lambda first, second: metric(first, second, True),
        lambda first, second: metric(first, second, False),
    ):
        assert abs(loss(view, view)) < 1e-6 < loss(view, other)
        torch.testing.assert_close(loss(view, other), loss(other, view))


def test_the_metric_loss_is_the_obvious_loop():
    first, second, terms = noise(0, 1, 4, 8), noise(1, 1, 4, 8), []
    for score in (lambda a, b: F.cosine_similarity(a, b, dim=0), lambda a, b: -(a - b).norm()):
        for row in range(4):
            p, q = (
                torch.stack([score(view[0, row], view[0, other]) for other in range(4) if other != row]).softmax(0)
                for view in (first, second)
            )
            terms.append(((p * (p / q).log()).sum() + (q * (q / p).log()).sum()) / 2)
    loss = losses.metric_loss(losses.relations(first), losses.relations(second))
    torch.testing.assert_close(loss, torch.stack(terms).mean())


def test_attention_is_a_softmax_over_images_summed_by_class():
    similarities = noise(0, 4, 6)
    expected = similarities.softmax(dim=1).view(4, 3, 2).sum(dim=2)
    torch.testing.assert_close(losses.attention_logits(similarities, 3).softmax(dim=1), expected)


@given(seeds, st.integers(2, 6), st.integers(1, 4))
def test_a_permutation_keeps_classes_together_and_is_undone(seed, n_way, n_shot):
    torch.manual_seed(seed)
    support = torch.arange(3 * n_way * n_shot).view(3, n_way, n_shot)
    order = Permutation.like(support)
    classes = order.apply(support) // n_shot
    assert (classes == classes[:, :, :1]).all()
    assert torch.equal(order.undo(order.apply(support)), support)


def test_permutations_are_undone_before_the_losses(build, batch):
    """With a context that ignores order, permuting can then change nothing."""
    totals = []
    for permute in (False, True):
        model = build("t3s", context="average", permute=permute, residual=False).eval()
        totals.append(model(batch(n_views=2))[0])
    torch.testing.assert_close(*totals)


@torch.no_grad()
def test_the_trained_context_tells_tasks_apart(photos):
    settings = {"image_size": 24, "episodes": 80, "episodes_per_step": 2, "n_shots": (3,), "halvings": 0}
    with torch.enable_grad():
        model = cd.meta_train("t3s", backbone=cd.load_backbone("test_resnet"), source=photos, **settings)
    encoded = cd.encode(model, photos, precision="fp32")
    members = [np.flatnonzero(photos.labels == label) for label in range(len(photos.classes))]
    tasks = [np.random.default_rng(seed).permutation(len(members))[:5] for seed in range(12)]
    first, second = (
        model.task_context(encoded.codes[np.array([[members[label][start:60:20] for label in task] for task in tasks])])
        for start in (0, 1)
    )
    distances = torch.cdist(first, second)
    assert first.std(dim=0).norm() > 0.05 * first.mean(dim=0).norm(), "it has not collapsed"
    assert distances.diagonal().mean() < 0.8 * distances.mean(), "it follows the classes, not only the images"
