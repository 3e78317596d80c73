import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

import cdfsl_lib as cd
from cdfsl_lib import store
from cdfsl_lib.models.layers import TrimmedConv2d, skip_padding_taps
from cdfsl_lib.study.speed.usual import STATISTICS, PlainResNet


@pytest.mark.parametrize(
    ("name", "count"), [("resnet10", 4_905_792), ("resnet18", 11_176_512), ("resnet50", 23_508_032)]
)
def test_the_resnets_are_torchvisions(name, count):
    ours, theirs = cd.load_backbone(name), PlainResNet(name).eval()
    assert sum(weights.numel() for weights in ours.parameters()) == count
    assert all((layer.weight == 1).all() for layer in ours.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    theirs.network.load_state_dict(ours.network.state_dict())
    images = torch.rand(2, 3, 32, 32)
    expected = theirs(torchvision.transforms.functional.normalize(images, **STATISTICS))
    torch.testing.assert_close(ours(images), expected, atol=1e-3, rtol=1e-3)


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 2))
def test_a_trimmed_convolution_equals_the_whole_one(height, width, stride):
    layer, maps = torch.nn.Conv2d(4, 5, 3, stride, 1), torch.randn(2, 4, height, width)

    def output_and_gradient():
        output = layer(maps)
        return output, torch.autograd.grad(output.square().sum(), layer.weight)

    expected = output_and_gradient()
    skip_padding_taps(layer)
    assert isinstance(layer, TrimmedConv2d)
    torch.testing.assert_close(output_and_gradient(), expected)


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 2))
def test_a_trimmed_convolution_trains_in_bf16_as_the_whole_one(height, width, stride):
    torch.manual_seed(0)
    layer, maps = torch.nn.Conv2d(4, 5, 3, stride, 1), torch.randn(2, 4, height, width).bfloat16().requires_grad_()

    def output_and_gradients(inputs):
        with torch.autocast("cpu", enabled=inputs.dtype == torch.bfloat16):
            output = layer(inputs).float()
        return output, *torch.autograd.grad(output.square().sum(), [layer.weight, maps])

    expected = output_and_gradients(maps.float())
    skip_padding_taps(layer)
    for found, exact in zip(output_and_gradients(maps), expected, strict=True):
        assert (found - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("name", ["test_vit", "timm/test_efficientnet", "mobilenetv3_small_050"])
def test_timm_models_take_any_size(name):
    backbone = cd.load_backbone(name)
    assert backbone(torch.rand(2, 3, 40, 40)).shape == (2, backbone.n_features)


def test_public_weights_are_the_papers_and_keep_their_classifier():
    try:
        backbone = cd.load_backbone("resnet18", pretrained=True)
    except cd.InputError:
        pytest.skip("the weights cannot be fetched")
    images, whole = torch.rand(2, 3, 64, 64), timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
    expected = whole(torchvision.transforms.functional.normalize(images, **STATISTICS))
    torch.testing.assert_close(backbone.classifier(backbone(images)), expected, atol=1e-4, rtol=1e-4)
    assert backbone.classes == sorted(backbone.classes) and backbone.classes[0] == "n01440764"


def test_the_seed_decides_the_weights_and_the_global_generator_is_untouched():
    state = torch.get_rng_state()
    first, again, other = (cd.load_backbone("test_resnet", seed=seed).identity for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state())


def test_a_saved_backbone_opens_whole(tmp_path):
    backbone = cd.load_backbone("test_resnet", seed=3)
    backbone.classifier_for(["été", "007"])
    backbone.history.append({"steps": 3})
    backbone.save(tmp_path / "mine.safetensors")
    loaded = cd.load_backbone(str(tmp_path / "mine.safetensors"))
    assert (loaded.identity, loaded.classes, loaded.history) == (backbone.identity, ["été", "007"], [{"steps": 3}])


def test_unusable_files_are_explained(tmp_path, monkeypatch):
    path = tmp_path / "file.safetensors"
    with pytest.raises(cd.InputError, match="missing"):
        cd.load_backbone(path)
    store.write(path, "features", store.Record())
    with pytest.raises(cd.InputError, match="stored backbones"):
        cd.load_backbone(path)
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", store.FORMAT_VERSION + 1)
        cd.load_backbone("test_resnet").save(path)
    with pytest.raises(cd.InputError, match="newer release"):
        cd.load_backbone(path)


@pytest.mark.parametrize(
    ("name", "message"), [("resnet81", "Did you mean 'resnet"), ("resnet10", "no public"), ("resnet18.tv", "tv_in1k")]
)
def test_bad_names_are_explained(name, message):
    with pytest.raises(cd.InputError, match=message):
        cd.load_backbone(name, pretrained=True)
