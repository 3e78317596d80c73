"""Finding images on disk, and reading a folder of class folders."""

import re
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from cdfsl_lib.data.listing import Listing, some
from cdfsl_lib.data.walk import SYSTEM_FOLDERS, walk
from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import shown

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp"),
    *(".gif", ".heic", ".heif", ".avif", ".ppm", ".pgm"),
)
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|unlabell?ed|labell?ed)(?=sets?|[^a-z]|$)"
)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def list_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
    """The images at any depth below `folder`: sorted, relative to it, with "/" separators.

    Hidden and system files are skipped. Links are followed, except those that lead back up the tree.
    """
    try:
        return walk(folder.resolve(), suffixes) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"Cannot list {shown(folder)}: {error}. Fix or remove that entry.") from None


def subfolders(folder: Path) -> list[str]:
    """The sorted names of the visible folders directly in `folder`."""
    names = (path.name for path in folder.iterdir() if path.is_dir())
    return sorted(name for name in names if not name.startswith(".") and name not in SYSTEM_FOLDERS)


def by_class_folder(root: Path, files: Collection[str]) -> Listing:
    """Label each of `files` by its first folder."""
    labels = {file: file.partition("/")[0] for file in files if "/" in file}
    return Listing(root, labels, {file: file for file in labels})


def read_class_folders(folder: Path) -> Listing:
    """A user's folder, with one sub-folder per class."""
    files = list_files(folder)
    if not files:
        raise InputError(
            f"{shown(folder)} holds no images. Put them in one sub-folder per class. "
            f"These file types are read: {' '.join(IMAGE_SUFFIXES)}."
        )
    listing = by_class_folder(folder, files)
    classes = sorted(set(listing.labels.values()))
    loose = [file for file in files if "/" not in file]
    nested = {label for file, label in listing.labels.items() if file.count("/") > 1}
    if len(classes) == 1 and nested and not loose:  # the wrapper that unpacking an archive leaves
        return read_class_folders(folder / classes[0])
    _refuse_splits(folder, classes, nested)
    if len(classes) < 2:
        found = f"only one class folder, {classes[0]!r}" if classes else "no class folders"
        raise InputError(
            f"{shown(folder)} has {found}. Put the images of each class in a sub-folder of their own, "
            'or give a label table with labels="table.csv".'
        )
    if loose:
        warnings.warn(f"Images in no class folder are left out: {some(loose)}.", stacklevel=3)
    if empty := sorted(set(subfolders(folder)) - set(classes)):
        warnings.warn(f"Folders without images are not classes: {some(empty)}.", stacklevel=3)
    return listing


def _refuse_splits(folder: Path, classes: list[str], nested: set[str]) -> None:
    # `seg_train` and `seg_test` differ in the split word alone; `freight train` and `test tube` are classes.
    forms = {name: _SPLIT_WORD.sub("/", name.lower()) for name in classes if _SPLIT_WORD.search(name.lower())}
    repeats = Counter(forms.values())
    splits = [
        name
        for name, form in forms.items()
        if repeats[form] > 1 or (form == "/" and name in nested and len(classes) == 2)
    ]
    if splits:
        example = next((name for name in splits if "train" in name.lower()), splits[0])
        raise InputError(
            f"{shown(folder)} is divided into splits ({some(splits)}), not classes. "
            f"Pass the folder that holds the class folders, such as {shown(folder / example)}."
        )
