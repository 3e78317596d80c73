import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import ks_2samp
from skimage import data
from torchvision import transforms
from torchvision.transforms import functional as tv

from cdfsl_lib.data import augment as ours
from cdfsl_lib.data.pixels import PixelBatch, Pixels
from cdfsl_lib.data.resample import resample, resize
from cdfsl_lib.study.speed.usual import torchvision_transform

PHOTO = np.ascontiguousarray(data.astronaut()[:240:5, 100:420:5])  # 48 × 64
N_DRAWS = 1500


def batch_of(array, n=1):
    sizes = np.array([array.shape[:2]] * n)
    return PixelBatch(torch.from_numpy(array).permute(0, 2, 1).repeat(n, 1, 1, 1), sizes, sizes)


def in_our_layout(image):
    return image.transpose(0, 1)[None].clone()


@given(st.integers(0, 40), st.integers(0, 50), st.integers(1, 48), st.integers(1, 64), st.integers(8, 70))
def test_a_crop_equals_pillows(top, left, height, width, size):
    box = [top, left, min(height, 48 - top), min(width, 64 - left)]
    expected = tv.to_tensor(tv.resized_crop(Image.fromarray(PHOTO), *box, [size, size]))
    got = resample(batch_of(PHOTO), np.array([box], float), size)
    torch.testing.assert_close(got, in_our_layout(expected), atol=1.5 / 255, rtol=0)


def test_resizing_ignores_batch_mates_and_equals_pillow(image_set):
    arrays = [PHOTO, PHOTO[:20], PHOTO[:, :9], data.astronaut()[:301, :200], PHOTO[:1, :1]]
    together = resize(Pixels(image_set(arrays), 32)[range(5)], 32)
    for got, array in zip(together, arrays, strict=True):
        expected = tv.to_tensor(Image.fromarray(array).resize((32, 32), Image.Resampling.BILINEAR))
        torch.testing.assert_close(got, expected, atol=1.5 / 255, rtol=0)


@given(st.permutations(range(4)), st.lists(st.floats(0.6, 1.4), min_size=3, max_size=3), st.floats(-0.1, 0.1))
def test_jitter_equals_torchvisions(order, strengths, hue):
    operations = [tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue]
    expected = image = tv.to_tensor(PHOTO)
    for index in order:
        expected = operations[index](expected, [*strengths, hue][index])
    got = ours.jitter(in_our_layout(image), np.array([order]), np.array([[*strengths, 1 + hue]])[:, order])
    torch.testing.assert_close(got, in_our_layout(expected), atol=1e-3, rtol=0)


@given(st.floats(0.1, 2.0))
def test_blur_equals_torchvisions(sigma):
    image = tv.to_tensor(PHOTO)
    expected = in_our_layout(tv.gaussian_blur(image, [5, 5], [sigma, sigma]))
    torch.testing.assert_close(ours.blur(in_our_layout(image), np.array([sigma])), expected)


@pytest.mark.parametrize("shape", [(48, 64), (64, 64), (10, 200)])
def test_boxes_follow_torchvisions_distribution(shape):
    torch.manual_seed(0)
    draw = transforms.RandomResizedCrop.get_params
    theirs = np.array([draw(torch.empty(3, *shape), [0.08, 1], [3 / 4, 4 / 3]) for _ in range(N_DRAWS)])
    boxes = ours.random_boxes(np.array([shape] * N_DRAWS), 0.08, np.random.default_rng(0))
    assert ks_2samp(boxes, theirs).pvalue.min() > 0.001


def statistics(views):
    """Of each view: brightness, contrast, colourfulness, hue, sharpness and left-right balance."""
    mean = lambda values: values.flatten(1).mean(dim=1)  # noqa: E731
    colourfulness = mean(views.std(dim=1)).clamp(min=0.003)
    hue = (mean(views[:, 0] - views[:, 1]) / colourfulness).round(decimals=2)
    balance = mean(views[..., :12] - views[..., 12:])
    columns = [mean(views), views.flatten(1).std(dim=1), colourfulness, hue, mean(views.diff().abs()), balance]
    return torch.stack(columns, dim=1).numpy()


def least_p_value(our_name, their_name):
    torch.manual_seed(0)
    transform, photo = torchvision_transform(their_name, 24), Image.fromarray(PHOTO)
    theirs = torch.stack([transform(photo) for _ in range(N_DRAWS)])
    views = ours.augment(batch_of(PHOTO, N_DRAWS), our_name, 24, np.random.default_rng(0))
    return ks_2samp(statistics(views), statistics(theirs)).pvalue.min()


@pytest.mark.parametrize("name", ["base", "strong", "distillation_weak", "distillation_strong"])
def test_views_follow_torchvisions_distribution(name):
    assert least_p_value(name, name) > 0.001


def test_that_comparison_tells_base_from_strong():
    assert least_p_value("base", "strong") < 1e-5


def test_strong_is_the_papers_recipe():
    assert ours.AUGMENTATIONS["strong"] == ours.Augmentation(min_area=0.08, jitter=1, grayscale=0.1, blur=0.3)


def test_copies_of_one_image_get_different_views_in_range():
    views = ours.augment(batch_of(PHOTO, 64), "strong", 128, np.random.default_rng(0))
    assert len(views.flatten(1).sum(dim=1).unique()) == 64
    assert views.min() >= 0 and views.max() <= 1 + 1e-5


@given(st.floats(-15, 15))
def test_a_rotation_equals_torchvisions_away_from_the_corners(degrees):
    image = tv.to_tensor(PHOTO[:, :48].copy())
    expected = in_our_layout(tv.rotate(image, degrees, transforms.InterpolationMode.BILINEAR))
    got = ours.rotate(in_our_layout(image), np.array([degrees]))
    torch.testing.assert_close(got[:, 8:-8, :, 8:-8], expected[:, 8:-8, :, 8:-8], atol=1e-4, rtol=0)


def test_a_zoom_equals_enlarging_and_cropping_the_centre():
    expected = tv.to_tensor(tv.center_crop(tv.resize(Image.fromarray(PHOTO), [46, 46]), [40, 40]))
    got = resize(batch_of(PHOTO), 40, zoom=1.15)[0]
    torch.testing.assert_close(got[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=1.5 / 255, rtol=0)
