"""The datasets that load by name. Counts and fingerprints are those of the published lists."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from cdfsl_lib.data import layouts
from cdfsl_lib.data.download import Archive
from cdfsl_lib.data.folders import read_class_folders


@dataclass(frozen=True)
class Dataset:
    title: str
    credit: str
    folder: str | None  # below the data root; None for demo data, which is written to the cache
    layout: layouts.Layout = read_class_folders
    n_classes: int | None = None
    n_images: int | None = None
    similarity_group: Literal["small", "large"] | None = None  # to ImageNet; None for a source
    fingerprint: str | None = None  # of the paper's unlabelled list
    unlabeled_end: Literal["first", "last"] = "first"
    stands_in_for: str | None = None
    may_show: bool = False  # whether its licence lets a shared figure show samples
    source: str = ""  # what to get and where, with its rough size
    contents: str = "one sub-folder of images per class"  # what the folder should hold
    table: str | None = None  # of a set with several label columns, from which label_column chooses
    archive: Archive | None = None  # only where the download is modest and its checksum is known


# fmt: off
_MINI = Dataset(
    "miniImageNet", "Vinyals et al. 2016; Ravi and Larochelle 2017; Deng et al. 2009", "mini_imagenet",
    partial(layouts.mini_imagenet, "train"), 64, 38_400,
    source="the three tables from https://github.com/twitter/meta-learning-lstm and the 60,000 images that "
    "they name, which are part of ImageNet (about 150 GB, after registering at https://image-net.org)",
    contents="train.csv, val.csv, test.csv and images/ (not needed if imagenet/train/ is beside the folder)",
)
_TIERED = Dataset(
    "tieredImageNet", "Ren et al. 2018; Deng et al. 2009", "tiered_imagenet",
    partial(layouts.class_folders, "train"), 351, 448_695,
    source="the release of Ren et al. (over 10 GB) and write its images to class folders",
    contents="train/<class>/ and test/<class>/",
)
_PLACES = Dataset(
    "Places", "Zhou et al. 2017", "places", layouts.places, 16, 27_440, "large", "de3d3baed61c",
    source="http://data.csail.mit.edu/places/places365/places365standard_easyformat.tar (about 25 GB)",
    contents="places365_standard/train/<class>/",
)
_CARS = Dataset(
    "Cars", "Krause et al. 2013", "cars", layouts.cars, 196, 16_185, "large", "c0ef04614f1b",
    source="car_ims.tgz (about 2 GB) and cars_annos.mat from a mirror (Stanford's site is gone)",
    contents="car_ims/ and cars_annos.mat. The cars_train/ packaging numbers its images differently and "
    "cannot give this set's split; it loads as cars_tseng",
)
_CARS_TRAIN = replace(
    _CARS,
    source="cars_train.tgz (about 1 GB) and the devkit from a mirror (Stanford's site is gone)",
    contents="cars_train/ and devkit/",
)
_CUB_URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
_CUB = Dataset(
    "CUB", "Wah et al. 2011", "cub", partial(layouts.cub, None), 200, 11_788, "large", "27d5a93d1db4",
    source=f"{_CUB_URL} (about 1.2 GB)", contents="CUB_200_2011/",
    archive=Archive(_CUB_URL, "97eceeb196236b17998738112f37df78", "CUB_200_2011"),
)
# The mirror that torchvision uses: the publisher's own server has had certificate faults.
_EUROSAT_URL = (
    "https://huggingface.co/datasets/torchgeo/eurosat/resolve/c877bcd43f099cd0196738f714544e355477f3fd/EuroSAT.zip"
)

CATALOG: dict[str, Dataset] = {
    "imagenet": Dataset(
        "ImageNet", "Deng et al. 2009", "imagenet", partial(layouts.class_folders, "train"), 1000, 1_281_167,
        source="ILSVRC2012_img_train.tar (about 150 GB) after registering at https://image-net.org",
        contents="train/<synset>/",
    ),
    "mini_imagenet": _MINI,
    "mini_imagenet_val": replace(
        _MINI, title="miniImageNet-val", layout=partial(layouts.mini_imagenet, "val"),
        n_classes=16, n_images=9_600, similarity_group="large",
    ),
    "mini_imagenet_test": replace(
        _MINI, title="miniImageNet-test", layout=partial(layouts.mini_imagenet, "test"),
        n_classes=20, n_images=12_000, similarity_group="large",
        fingerprint="3093158a7ee5", unlabeled_end="last",
    ),
    "tiered_imagenet": _TIERED,
    "tiered_imagenet_test": replace(
        _TIERED, title="tieredImageNet-test", layout=partial(layouts.class_folders, "test"),
        n_classes=160, n_images=206_209, similarity_group="large",
    ),
    "crop_disease": Dataset(
        "CropDisease", "Mohanty et al. 2016", "crop_disease", partial(layouts.class_folders, "dataset/train"),
        38, 43_456, "small", "45d17a1e1ede", "last",
        source="https://www.kaggle.com/saroz014/plant-disease (1 to 2 GB; other PlantVillage copies differ)",
        contents="dataset/train/<class>/",
    ),
    "eurosat": Dataset(
        "EuroSAT", "Helber et al. 2019", "eurosat", layouts.eurosat,
        10, 27_000, "small", "4cfed1eab8a1", "last", may_show=True,
        source=f"{_EUROSAT_URL} (about 90 MB)", contents="2750/<class>/",
        archive=Archive(_EUROSAT_URL, "c8fa014336c82ac7804f0398fcb19387", "2750"),
    ),
    "isic": Dataset(
        "ISIC", "Tschandl et al. 2018; Codella et al. 2019", "isic", layouts.isic,
        7, 10_015, "small", "c5b4f4ed86e6", "last",
        source="Task 3's training images and ground truth from https://challenge.isic-archive.com/data#2018 "
        "(about 2.8 GB)",
        contents="ISIC2018_Task3_Training_Input/ and ISIC2018_Task3_Training_GroundTruth.csv",
    ),
    "chestx": Dataset(
        "ChestX", "NIH Clinical Center; Wang et al. 2017", "chestx", layouts.chestx,
        7, 25_848, "small", "5974d8ff6c08", "last",
        source="ChestX-ray14 from https://nihcc.app.box.com/v/ChestXray-NIHCC (about 42 GB)",
        contents="Data_Entry_2017*.csv and the images, in one folder or several",
    ),
    "places": _PLACES,
    "plantae": Dataset(
        "Plantae", "Van Horn et al. 2018", "plantae", layouts.plantae, 69, 26_650, "large", "72511e8b88a4",
        source="https://ml-inat-competition-datasets.s3.amazonaws.com/2018/train_val2018.tar.gz "
        "(about 120 GB)",
        contents="train_val2018/Plantae/<category>/",
    ),
    "cars": _CARS,
    "cub": _CUB,
    "miniplaces": Dataset(
        "MiniPlaces", "Zhou et al. 2017", "miniplaces", similarity_group="large", stands_in_for="places",
        source="any selection of MiniPlaces classes (under 1 GB)",
    ),
    "flowers": Dataset(
        "Flowers", "Nilsback and Zisserman 2008", "flowers",
        similarity_group="large", stands_in_for="plantae",
        source="any selection of Oxford Flowers-102 classes (under 1 GB)",
    ),
    "fashion_products": Dataset(
        "Fashion", "Aggarwal 2019", "fashion", table="labels.csv",
        source="any selection of Kaggle's Fashion Product Images (under 1 GB)",
        contents="images/ and labels.csv, with a column of file names and several columns of labels",
    ),
}

# (classes, images) of Tseng's parts. The image counts follow from the publishers' tables.
_TSENG: dict[layouts.TsengPart, dict[str, tuple[int, int]]] = {
    "novel": {"cub": (50, 2_953), "cars": (49, 2_027), "places": (91, 18_200)},
    "base": {"cub": (100, 5_885), "cars": (98, 4_108), "places": (183, 36_600)},
    "val": {"cub": (50, 2_950), "cars": (49, 2_009), "places": (91, 18_200)},
}
CATALOG |= {
    f"{name}_tseng" + ("" if part == "novel" else f"_{part}"): replace(
        whole, title=f"{whole.title} (Tseng{'' if part == 'novel' else f', {part}'})",
        credit=f"{whole.credit}; split by Tseng et al. 2020", layout=partial(layout, part),
        n_classes=sizes[name][0], n_images=sizes[name][1], fingerprint=None,
        stands_in_for=name if part == "novel" else None,
    )
    for part, sizes in _TSENG.items()
    for name, whole, layout in [
        ("cub", _CUB, layouts.cub),
        ("cars", _CARS_TRAIN, layouts.cars_tseng),
        ("places", _PLACES, layouts.places_tseng),
    ]
}

_demo = partial(Dataset, folder=None, may_show=True)
_FLICKR = "scikit-image's sample images; danielbuechele via scikit-learn (CC BY 2.0)"
CATALOG |= {
    "demo_photos": _demo("Demo photos", _FLICKR),
    "demo_digits": _demo("Demo digits", "UCI optical digits, via scikit-learn", similarity_group="small"),
    "demo_traits": _demo("Demo traits", "UCI optical digits, via scikit-learn", table="labels.csv"),
    "demo_textures": _demo("Demo textures", "scikit-image's sample images", similarity_group="small"),
    "demo_scenes": _demo("Demo scenes", _FLICKR, similarity_group="large"),
    "demo_objects": _demo("Demo objects", "scikit-image's sample images", similarity_group="large"),
}
# fmt: on
