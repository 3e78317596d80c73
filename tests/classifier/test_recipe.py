"""The recipe's mathematics, on made-up features whose classes are known."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import cdfsl_lib as cd
from cdfsl_lib.classifier.estimate import Estimate, confidence_scale, held_out_scores
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.extraction import compute_layers
from cdfsl_lib.hardware import choose_hardware
from cdfsl_lib.models.backbones import fetch_weights
from cdfsl_lib.models.integers import IntegerLinear
from cdfsl_lib.models.ours import graph
from cdfsl_lib.models.ours.adaptation import Adaptation, even_ridge
from cdfsl_lib.models.ours.recipe import EXTRACTORS, Extractor, Recipe
from cdfsl_lib.models.ours.whitening import KNEE, fit_whitening, whiten

RECIPE = Recipe(extractors=(Extractor("made up", "", 8, 0, (96, 64), (1.0, 1.0)),))


def noise(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def domain(seed, n_images, draw):
    """Six classes, drowned in two strong directions that say nothing of them."""
    labels = torch.arange(n_images) % 6
    centres, nuisance, offset = noise(seed, 9, 160).split([6, 2, 1])
    spread = 1.3 * noise(draw, n_images, 2) @ nuisance + 1.3 * noise(draw + 1, n_images, 160)
    return 2 * offset + 0.6 * centres[labels] + spread, labels


def accuracy(pool):
    (features, labels), adaptation = domain(0, 300, draw=10), Adaptation.fit(RECIPE, pool)
    return cd.evaluate(adaptation(features), cd.sample_episodes(labels, 5, 1, 10, 200), adaptation.head).mean


def test_a_pool_helps_and_a_small_or_foreign_one_does_no_harm():
    frozen, pool = accuracy(torch.empty(0, 160)), domain(0, 400, draw=20)[0]
    assert accuracy(pool) > frozen + 13
    assert accuracy(torch.cat([pool, domain(1, 400, draw=30)[0]])) > frozen + 10
    assert accuracy(pool[:5]) == frozen <= accuracy(pool[:30])
    assert accuracy(domain(1, 400, draw=30)[0]) > frozen - 1


def test_each_image_is_adapted_on_its_own():
    adaptation, features = Adaptation.fit(RECIPE, domain(0, 100, draw=20)[0]), domain(0, 9, draw=10)[0]
    torch.testing.assert_close(adaptation(features), torch.cat([adaptation(row[None]) for row in features]))


@pytest.mark.parametrize("n_images", [30, 300])
def test_whitening_is_the_inverse_root_of_the_damped_covariance(n_images):
    pool, rows = domain(0, n_images, draw=1)[0], domain(0, 5, draw=3)[0]
    variances, axes = torch.linalg.eigh((unit := F.normalize(pool - pool.mean(0))).T @ unit / n_images)
    expected = F.normalize((rows - pool.mean(0)) @ axes * (1 + variances / KNEE).rsqrt() @ axes.T)
    torch.testing.assert_close(whiten(rows, **fit_whitening(pool)), expected, atol=1e-3, rtol=0)


def test_diffusion_is_the_dense_inverse():
    pool = F.normalize(noise(0, 60, 4))
    products, neighbours = graph.nearest(pool, pool, skip_self=True)
    edges = torch.zeros(60, 60).scatter_(1, neighbours, graph.edge_weights(products))
    scale = (edges := edges + edges.T).sum(dim=1, keepdim=True).rsqrt()
    rows = scale * torch.linalg.inv(torch.eye(60) - graph.CONTINUATION * scale * edges * scale.T)
    found, expected = graph.diffusion_coordinates(products, neighbours), rows @ rows.T
    torch.testing.assert_close(found @ found.T, expected, atol=0.02 * expected.max(), rtol=0)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=5))
def test_each_image_is_held_out_once_unless_it_is_alone(sizes):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    features = torch.eye(len(labels))

    def remembering(x, y, generator):
        assert y.sum(dim=0).min() > 0
        return x.mT @ y, torch.zeros(1, 1, len(sizes))

    scores = held_out_scores(remembering, features, labels)
    assert torch.equal(scores[:, 0].isnan(), torch.tensor(sizes)[labels] == 1)
    assert not scores.nan_to_num().any(), "no image was scored by a head that had seen it"


def test_the_interval_covers_the_true_accuracy_and_confidences_are_calibrated():
    covered, gaps, (new, truth) = [], [], domain(0, 600, draw=1000)
    for draw in range(0, 80, 2):
        features, labels = domain(0, 30, draw)
        scores = held_out_scores(even_ridge, features, labels)
        weight, bias = even_ridge(features[None], F.one_hot(labels).float(), None)
        confidence, predicted = (confidence_scale(scores, labels) * (new @ weight + bias)[0]).softmax(dim=1).max(dim=1)
        estimate, right = Estimate.from_scores(scores, labels), (predicted == truth).float().mean()
        covered.append(estimate.low <= 100 * right <= estimate.high + 5)  # the folds train on a fifth less
        gaps.append(confidence.mean() - right)
    assert sum(covered) >= 34 and abs(sum(gaps) / len(gaps)) < 0.08


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="8-bit layers are for x86 processors")
@given(st.integers(0, 100), st.floats(1e-3, 1e3))
@torch.no_grad()
def test_integer_layers_follow_float_ones_row_by_row(seed, size):
    torch.manual_seed(seed)
    layer, rows = torch.nn.Linear(64, 32), torch.randn(3, 5, 64) * torch.tensor([1, size, 0])[:, None, None]
    found, expected = IntegerLinear(layer)(rows), layer(rows)
    assert ((found - expected).norm(dim=2) <= 0.03 * expected.norm(dim=2)).all()
    torch.testing.assert_close(IntegerLinear(layer)(rows[:1]), found[:1])


@torch.no_grad()
def test_a_transformers_features_are_timms(image_set):
    extractor = EXTRACTORS["dino"]
    try:
        fetch_weights(extractor.backbone)
    except cd.MissingDataError as error:
        pytest.skip(str(error))
    images = (255 * F.interpolate(noise(0, 2, 3, 6, 6).sigmoid(), 96, mode="bilinear")).to(torch.uint8)
    pixels = Pixels(image_set(images.permute(0, 2, 3, 1).numpy()), 128)
    expected = cd.load_backbone(extractor.backbone, pretrained=True)(images / 255)
    for precision, least in [("fp32", 0.9999), ("auto", 0.99)]:
        found = compute_layers(extractor, pixels, choose_hardware("cpu", precision))[:, : extractor.widths[0]]
        assert F.cosine_similarity(found, expected).min() > least


@pytest.mark.parametrize(("width", "margin"), [(40, 0), (50, 5), (120, 20)])
@pytest.mark.parametrize("upright", [False, True])
def test_a_long_image_loses_its_ends_but_at_most_a_third(width, margin, upright, image_set, small):
    whole = (255 * noise(0, 40, width, 3).sigmoid()).to(torch.uint8)
    images = [each.transpose(0, int(upright)).numpy() for each in (whole, whole[:, margin : width - margin])]
    pixels, squashing = Pixels(image_set(images), 128), small().recipe.networks[0]
    trimmed, squashed = (
        compute_layers(replace(squashing, most_trimmed=share), pixels, choose_hardware("cpu")) for share in (1 / 3, 0)
    )
    assert torch.equal(trimmed[0], squashed[1]) and torch.equal(trimmed[0], squashed[0]) == (margin == 0)
