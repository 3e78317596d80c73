"""What makes each method that method. T3S and LGM-Net have a file of their own."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import minimize

from cdfsl_lib.models.episodic import Task, gnn, infomax, metaoptnet, pretext
from cdfsl_lib.models.episodic.base import episode_cross_entropy, pool
from cdfsl_lib.models.episodic.parts import quarter_turns


def logits(model, support, query):
    return model.classify(model.adapt(support, query))


def random_task(model, n_shot=2):
    return Task(torch.randn(2, 3, n_shot, model.dim), torch.randn(2, 6, model.dim))


@pytest.mark.parametrize("name", ["baseline", "baseline++"])
def test_baselines_train_on_source_classes_and_only_the_second_ignores_length(name, build, batch):
    model = build(name).eval()
    model(batch(kind="plain"))[0].backward()
    assert model.classifier.weight.grad.shape == (7, model.dim)
    task = random_task(model)
    longer = Task(task.support * torch.rand(2, 3, 2, 1), 3 * task.query)
    assert torch.allclose(model.classify(task), model.classify(longer), atol=1e-4) == (name == "baseline++")


def test_protonet_picks_the_nearest_class_mean(build):
    task = random_task(model := build("protonet"))
    assert torch.equal(model.classify(task).argmax(dim=2), torch.cdist(task.query, task.support.mean(2)).argmin(dim=2))


@torch.no_grad()
def test_matchingnet_is_an_attention_lstm(build):
    task = random_task(model := build("matchingnet"))
    adapted, cell = model.adapt(task.support, task.query), torch.nn.LSTMCell(2 * model.dim, model.dim)
    order = (
        torch.arange(4 * model.dim).view(4, -1)[[1, 2, 0, 3]].flatten()
    )  # torch's gates: input, forget, cell, output
    cell.weight_ih[:] = torch.cat([model.from_query.weight, model.from_support.weight], dim=1)[order]
    cell.weight_hh[:], cell.bias_ih[:], cell.bias_hh[:] = (
        model.from_state.weight[order],
        model.from_query.bias[order],
        0,
    )
    g, f = adapted.support[0].flatten(0, 1), task.query[0]
    h, c = f, torch.zeros_like(f)
    for _ in g:
        h, c = cell(torch.cat([f, (h @ g.T).softmax(dim=1) @ g], dim=1), (h, c))
        h = h + f
    torch.testing.assert_close(adapted.query[0], h, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("second_order", [True, False])
def test_mamls_meta_gradient_is_that_of_finite_differences_only_in_second_order(second_order, build, codes):
    model = build("maml", adapted_stages=1, inner_steps=2, inner_rate=0.5, second_order=second_order).eval()
    task = Task(*(torch.randn_like(each).double() for each in codes(model, n_episodes=1)))
    torch.nn.init.normal_(model.double().head.weight, std=0.1)
    weights = list(model.learner().parameters())
    direction = [torch.randn_like(each) for each in weights]

    def loss(step=0.0):
        for each, change in zip(weights, direction, strict=True):
            each.data += step * change
        return episode_cross_entropy(model.classify(task), task.query_labels)

    slope = sum((a * b).sum() for a, b in zip(torch.autograd.grad(loss(), weights), direction, strict=True))
    measured = (loss(1e-8) - loss(-2e-8)) / 2e-8
    assert bool(torch.isclose(slope, measured, rtol=1e-3)) == second_order


@torch.no_grad()
def test_relationnet_is_a_cnn_on_concatenated_maps(build):
    model = build("relationnet").eval()
    support, query = torch.randn(3, 2, model.dim, 3, 3), torch.randn(1, model.dim, 3, 3)
    kernel = torch.cat(model.both_halves.weight.chunk(2), dim=1)
    pairs = torch.cat([support.mean(dim=1), query.expand(3, -1, -1, -1)], dim=1)
    found = logits(model, model.encode(support.flatten(0, 1)).unflatten(0, (1, 3, 2)), model.encode(query)[None])
    torch.testing.assert_close(found[0, 0], model.relation(F.conv2d(pairs, kernel, padding=1))[:, 0])


@torch.no_grad()
def test_the_gnn_is_a_full_graph_for_each_query(build):
    model = build("gnn", n_way=3).eval()
    task = Task(5 * torch.randn(1, 3, 2, gnn.CODE), 5 * torch.randn(1, 2, gnn.CODE))
    labels = F.pad(F.one_hot(task.support_labels), (0, 0, 0, 1))
    for query, found in zip(task.query[0], model.classify(task)[0], strict=True):
        nodes = torch.cat([torch.cat([task.support[0].flatten(0, 1), query[None]]), labels], dim=1)
        for layer in [*model.layers, model.last]:
            edges = gnn.per_row(layer.edge, (nodes[:, None] - nodes).abs())[..., 0].fill_diagonal_(-torch.inf)
            update = layer.update(torch.cat([nodes, edges.softmax(dim=1) @ nodes], dim=1))
            nodes = torch.cat([nodes, update], dim=1)
        torch.testing.assert_close(found, update[-1])


def test_feature_wise_noise_is_on_in_training_only(build):
    noisy, plain, images = build("lft_gnn"), build("gnn"), torch.rand(4, 3, 32, 32)
    assert torch.equal(noisy.eval().trunk(images), plain.eval().trunk(images))
    assert not torch.allclose(noisy.train().trunk(images), noisy.trunk(images))
    assert torch.equal(plain.train().trunk(images), plain.trunk(images))


@pytest.mark.parametrize("length", [0.3, 1, 5])
def test_metaoptnets_svm_is_that_of_a_general_solver(length):
    support = length * torch.randn(6, 10, generator=torch.Generator().manual_seed(0))
    gram, y = support @ support.T, F.one_hot(torch.arange(6) // 2).float()
    kernel, targets = gram.double().numpy() + np.eye(6), y.double().numpy()
    expected = minimize(
        lambda alpha: np.sum(alpha.reshape(6, 3) * (kernel @ alpha.reshape(6, 3) / 2 - targets)),
        np.zeros(18),
        method="SLSQP",
        bounds=[(None, metaoptnet.C * bound) for bound in targets.ravel()],
        constraints={"type": "eq", "fun": lambda alpha: alpha.reshape(6, 3).sum(axis=1)},
        tol=1e-12,
    ).x
    np.testing.assert_allclose(metaoptnet.solve_svm(gram[None], y).flatten(), expected, atol=0.01 * expected.max())


def test_leos_steps_in_the_latent_space_fit_the_support(build):
    model = build("leo").eval().requires_grad_(False)
    task = Task(F.normalize(random_task(model).support, dim=3), torch.empty(0))
    model.weight_rates.zero_()

    def support_loss():
        weights = model.class_weights(task, model.latents(task)[0])
        return episode_cross_entropy(task.support.flatten(1, 2) @ weights.mT, task.support_labels)

    stepped = support_loss()
    model.latent_rates.zero_()
    assert stepped < 0.8 * support_loss()


@torch.no_grad()
def test_tadam_conditions_the_backbone_on_the_support_once_its_gates_open(build, codes):
    model = build("tadam").eval()
    support, query = codes(model)
    assert torch.allclose(model.adapt(support, query).query, model.features(query), atol=1e-6)
    for embedding in (*model.gammas, *model.betas):
        embedding.gate.fill_(1)
    assert not torch.allclose(model.adapt(support, query).query, model.adapt(5 * support, query).query, atol=1e-4)


@torch.no_grad()
def test_feat_is_equivariant_to_class_order_and_its_prototypes_see_each_other(build):
    task, order = random_task(model := build("feat").eval()), [2, 0, 1]
    found = model.classify(task)
    torch.testing.assert_close(model.classify(replace(task, support=task.support[:, order])), found[..., order])
    assert not torch.allclose(model.classify(replace(task, support=task.support[:, :2])), found[..., :2], atol=1e-3)


@torch.no_grad()
def test_awgim_generates_a_classifier_for_each_query(build):
    weights, _ = (model := build("awgim").eval()).generate(random_task(model))
    assert weights.shape == (2, 6, 3, model.dim)
    assert weights.std(dim=1).min() > 0 and weights.std(dim=2).min() > 0


def test_quarter_turns_are_labelled_by_their_turns():
    images = torch.rand(2, 3, 4, 4)
    for index, (turned, turns) in enumerate(zip(*quarter_turns(images), strict=True)):
        assert torch.equal(turned.rot90(-int(turns), (1, 2)), images[index % 2])


def test_bf3s_adds_a_rotation_loss_to_a_cosine_classifier(build, batch):
    model, images = build("bf3s").eval(), batch(kind="plain")
    turned, turns = quarter_turns(images.flat)
    maps = model.trunk(turned)
    cosines = F.cosine_similarity(pool(maps)[:, None], model.classifier.weight, dim=2)
    classes = F.cross_entropy(10 * cosines, images.flat_labels.repeat(4))
    torch.testing.assert_close(model(images)[0], classes + F.cross_entropy(model.rotation_logits(maps), turns))


def test_infomax_first_matches_views_without_labels(build, batch):
    model, images = build("infomax").eval(), batch(n_views=2, kind="plain")
    assert model(images)[0] == model(replace(images, labels=images.labels * 0))[0]
    places = torch.randn(6, 1, 32)
    assert infomax.local_nce(places, places) < infomax.local_nce(places, places.roll(1, 0)) / 2


@pytest.mark.parametrize(("name", "n_answers"), [("rotation", 4), ("jigsaw", pretext.N_ORDERS)])
def test_a_puzzle_weighs_as_much_as_the_protonet(name, n_answers, build, batch):
    model, images = build(name).eval(), batch()
    torch.manual_seed(0)
    scores, answers = model.puzzle(images.flat)
    torch.manual_seed(0)
    total = model(images)[0]
    assert scores.shape[1] == n_answers
    torch.testing.assert_close(2 * total, F.cross_entropy(scores, answers) + build("protonet").eval()(images)[0])


def test_jigsaw_cuts_a_patch_from_each_cell_and_its_orders_are_far_apart():
    images = torch.zeros(1, 3, 24, 24)
    images[..., 8:16, 16:] = torch.rand(8, 8)
    assert pretext.jigsaw_patches(images)[0].flatten(1).any(dim=1).nonzero().tolist() == [[5]]
    orders = pretext.jigsaw_orders()
    assert (orders.sort().values == torch.arange(9)).all()
    assert (orders[:, None] != orders).sum(dim=2).fill_diagonal_(9).min() >= 6
