"""Feature extractors: the papers' ResNets and any timm model, with their preprocessing."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from cdfsl_lib import store
from cdfsl_lib.errors import InputError, MissingDataError, require_whole, unknown
from cdfsl_lib.models.layers import skip_padding_taps

# timm's default weights under these names are newer, different models.
PAPER_WEIGHTS = {name: f"{name}.tv_in1k" for name in ("resnet18", "resnet50", "resnet101")}
# Networks that timm lacks, by the channels of their first stage. The second costs a quarter of the first.
RESNET10_WIDTHS = {"resnet10": 64, "resnet10_half": 32}
MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 8, 2048


class Backbone(nn.Module):
    """Maps images (n, 3, size, size) in 0..1 to float32 features (n, n_features).

    A backbone trained with labels keeps that `classifier` and its `classes`, for a second stage to start from.
    `history` has one entry for each stage of pre-training: its settings, loss and feature spread.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, network: Any) -> None:
        super().__init__()
        self.name, self.network = name, network
        self.n_features: int = getattr(network, "head_hidden_size", network.num_features)
        config = network.pretrained_cfg
        resizable = getattr(network, "dynamic_img_size", False) or not config.get("fixed_input_size")
        self.fixed_size: int | None = None if resizable else config["input_size"][1]
        self.register_buffer("mean", torch.tensor(config["mean"]).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(config["std"]).view(3, 1, 1))
        self.classifier: nn.Linear | None = None
        self.classes: list[str] = []
        self.history: list[dict[str, Any]] = []
        self.precision = torch.float32

    def __repr__(self) -> str:
        return f"Backbone({self.name!r}: {self.n_features} features)"

    def forward(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.network(self.normalise(images)).float()

    def normalise(self, images: Tensor) -> Tensor:
        normalised = torch.addcmul(-self.mean / self.std, images, 1 / self.std)
        return normalised.to(self.precision, memory_format=torch.channels_last)

    def autocast(self) -> torch.autocast:
        """For the costly layers only: distances, solvers and losses stay in float32."""
        half = None if self.precision == torch.float32 else self.precision
        return torch.autocast(self.mean.device.type, half or torch.bfloat16, enabled=half is not None)

    def stages(self) -> nn.Sequential:
        """A ResNet's stem and its four stages, which share their weights with it."""
        layers = dict(self.network.named_children())
        if not {"conv1", "layer4", "maxpool"} <= layers.keys():
            raise InputError(f'Episodic methods read the maps of a ResNet, and {self.name} is none. Use "resnet10".')
        stem = nn.Sequential(*list(layers.values())[: list(layers).index("layer1")])
        return nn.Sequential(stem, *(layers[f"layer{number}"] for number in range(1, 5)))

    def maps(self, images: Tensor, n_stages: int) -> Tensor:
        with self.autocast():
            return self.stages()[:n_stages](self.normalise(images))

    def channels(self, n_stages: int) -> int:
        """In the map after the first `n_stages` of `stages`."""
        norms = [layer for layer in self.stages()[n_stages - 1].modules() if isinstance(layer, nn.BatchNorm2d)]
        return norms[-1].num_features

    def copy_to(self, device: torch.device, precision: torch.dtype = torch.float32) -> Self:
        """A copy that computes on `device` in `precision`. Its weights stay float32."""
        return copy.deepcopy(self).place(device, precision)

    def place(self, device: torch.device, precision: torch.dtype) -> Self:
        self.precision = precision
        return self.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def classifier_for(self, classes: Sequence[str]) -> nn.Linear:
        """The kept classifier if it was trained on these classes; otherwise a new one, which replaces it."""
        if self.classifier is None or self.classes != list(classes):
            self.classifier = nn.Linear(self.n_features, len(classes)).to(self.mean.device)
            self.classes = list(classes)
            nn.init.zeros_(self.classifier.bias)
        return self.classifier

    def check_image_size(self, image_size: int) -> None:
        require_whole(MIN_IMAGE_SIZE, image_size=image_size)
        if image_size > MAX_IMAGE_SIZE:
            raise InputError(f"image_size is {image_size}. Use at most {MAX_IMAGE_SIZE}; the papers use 224.")
        if self.fixed_size not in (None, image_size):
            raise InputError(f"{self.name} only takes {self.fixed_size} px images. Use image_size={self.fixed_size}.")

    @property
    def identity(self) -> str:
        """A hash of the weights as they are now."""
        digest = hashlib.sha256(f"{self.name} {self.classes}".encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy())
        return digest.hexdigest()[:24]

    @property
    def description(self) -> dict[str, Any]:
        """All but the weights."""
        return {"name": self.name, "classes": self.classes, "history": self.history}

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        with torch.random.fork_rng(devices=[]):
            backbone = cls(description["name"], _create_network(description["name"], num_classes=0))
            if description["classes"]:
                backbone.classifier_for(description["classes"])
        backbone.history = description["history"]
        return backbone.eval()

    def to_record(self) -> store.Record:
        return store.Record(dict(self.state_dict()), self.description)

    @classmethod
    def from_record(cls, record: store.Record) -> Self:
        backbone = cls.from_description(record.values)
        backbone.load_state_dict(record.tensors)
        return backbone

    def save(self, path: str | Path) -> None:
        """Write a file that `load_backbone` opens."""
        store.write(Path(path).expanduser(), "backbones", self.to_record())


def load_backbone(name: str | Path, pretrained: bool = False, seed: int = 0) -> Backbone:
    """Takes "resnet10", "resnet18", "resnet50", any timm name or a saved file. `seed` draws untrained weights."""
    if isinstance(name, Path) or name.endswith(".safetensors") or Path(name).is_file():
        return Backbone.from_record(store.read(Path(name).expanduser(), "backbones"))
    require_whole(0, seed=seed)
    name = name.removeprefix("timm/")
    check_backbone_name(name, pretrained)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(seed))
        backbone = _download(name) if pretrained else Backbone(name, _create_network(name, num_classes=0))
    return backbone.eval()


def check_backbone_name(name: str, pretrained: bool = False) -> None:
    if name in RESNET10_WIDTHS and pretrained:
        raise InputError('ResNet10 has no public weights. Train it with pretrain("sl", ...), or use "resnet18".')
    if name in RESNET10_WIDTHS or name in PAPER_WEIGHTS:
        return
    import timm  # slow to import, and a cached study never needs it

    if not timm.is_model(name):
        raise unknown("backbone", name, [*RESNET10_WIDTHS, *timm.list_models()])
    tagged = timm.list_pretrained(f"{name.split('.')[0]}.*")
    if "." in name and name not in tagged:
        raise unknown("weights", name, tagged)
    if pretrained and not tagged:
        raise InputError(f"timm has no pretrained weights for {name}. Choose another backbone, or pretrained=False.")


def _create_network(name: str, **options: Any) -> Any:
    import timm

    if (width := RESNET10_WIDTHS.get(name)) or name in PAPER_WEIGHTS:
        options["zero_init_last"] = False  # torchvision's initialisation, which the paper uses
    if width:
        name = "resnet18"
        options.update(layers=(1, 1, 1, 1), channels=tuple(width * 2**stage for stage in range(4)))
    if timm.models.is_model_in_modules(name, ["vision_transformer"]):
        options.update(dynamic_img_size=True, dynamic_img_pad=True)
    network: Any = timm.create_model(PAPER_WEIGHTS.get(name, name), **options)
    if width and width != network.conv1.out_channels:  # timm's stem has 64 channels, whatever follows it
        network.conv1, network.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        network.layer1 = nn.Sequential(timm.models.resnet.BasicBlock(width, width))
        network.init_weights(zero_init_last=False)
    skip_padding_taps(network)
    is_resnet = isinstance(network, timm.models.ResNet)
    if is_resnet and (type(network.act1), type(network.maxpool)) == (nn.ReLU, nn.MaxPool2d):
        network.act1, network.maxpool = network.maxpool, network.act1  # they commute, and the pooled map is a quarter
    return network


@contextmanager
def _from_the_hub(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises many unrelated types
        raise MissingDataError(
            f"The weights of {name} could not be fetched from huggingface.co ({type(error).__name__}). "
            "Check the connection, or choose another backbone."
        ) from error


def fetch_weights(name: str) -> None:
    """Make sure that a public backbone, named with its tag, is on this machine, without building it."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    place = f"timm/{PAPER_WEIGHTS.get(name, name)}", "model.safetensors"
    if not isinstance(try_to_load_from_cache(*place), str):
        with _from_the_hub(name):
            hf_hub_download(*place)


def _download(name: str) -> Backbone:
    import timm.data

    with _from_the_hub(name):
        network = _create_network(name, pretrained=True)
    head = network.get_classifier()
    network.reset_classifier(0)
    backbone = Backbone(name, network)
    if isinstance(head, nn.Linear) and head.weight.shape == (1000, backbone.n_features):
        backbone.classifier_for(timm.data.ImageNetInfo().label_names()).load_state_dict(head.state_dict())
    return backbone
