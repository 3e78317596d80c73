"""The ways that a user can point at images: a folder, a table, a list of files, or a loaded set."""

import os
import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from cdfsl_lib.data.folders import IMAGE_SUFFIXES, is_image, list_files
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.listing import IncompleteDataError, some
from cdfsl_lib.data.load import existing, load_dataset
from cdfsl_lib.data.sheets import readings
from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import project_root, shown

Images = str | Path | ImageSet | Iterable[str | Path]

MAX_LABELLED, MAX_UNLABELED, MAX_CLASSES = 50_000, 200_000, 5_000


def _located(path: str | Path) -> Path:
    if (found := existing(path, Path.cwd(), project_root())) is None:
        raise InputError(f"{str(path)!r} does not exist. Check the path, which starts from the working folder.")
    return found


def read_images(images: Images) -> ImageSet:
    """Without labels: every image below a folder, one file, or a list of files."""
    if isinstance(images, ImageSet):
        return images
    if isinstance(images, str | Path):
        if (folder := _located(images)).is_dir():
            files = list_files(folder)
            return ImageSet(folder.name, folder, files, np.zeros(len(files), np.int64), [""])
        images = [images]
    listed = list(images) if isinstance(images, Iterable) else [images]
    if not all(isinstance(path, str | Path) for path in listed):
        raise InputError("Images are given as files. Pass a folder, a file, or a list of files.")
    paths = [existing(path, Path.cwd(), project_root()) for path in listed]
    if absent := [str(given) for given, path in zip(listed, paths, strict=True) if not (path and path.is_file())]:
        raise InputError(f"These are not files: {some(absent)}. Correct the paths, or pass one folder.")
    return ImageSet("the list", Path.cwd(), list(map(str, paths)), np.zeros(len(paths), np.int64), [""])


def require_images(images: ImageSet) -> ImageSet:
    if not len(images):
        raise InputError(f"{images.name} holds no images. These file types are read: {' '.join(IMAGE_SUFFIXES)}.")
    return images


def read_pool(images: Images | None) -> ImageSet:
    pool = read_images([] if images is None else images)
    if isinstance(images, str | Path) and not len(pool):
        types = " ".join(IMAGE_SUFFIXES)
        warnings.warn(
            f"The unlabelled folder {pool.name} holds no images. These types are read: {types}.", stacklevel=3
        )
    if len(pool) > MAX_UNLABELED:
        raise InputError(
            f"{pool.name} has {len(pool):,} unlabelled images. Use a sample of {MAX_UNLABELED:,} or fewer."
        )
    return pool


def read_labelled(
    images: Any, labels: Any = None, label_column: str | None = None, path_column: str | None = None
) -> ImageSet:
    """Class folders; a table of paths and labels, alone or as `labels` for a folder; or files and their labels."""
    if hasattr(images, "columns"):  # a DataFrame
        wanted = [path_column or "path", label_column or "label"]
        if not set(wanted) <= set(images.columns):
            raise InputError(
                f"The table has no columns {some(wanted)}. Name its own with path_column and label_column."
            )
        images, labels = (images[name] for name in wanted)
    if isinstance(images, str | Path):
        if (folder := _located(images)).is_file():
            folder, labels = _folder_of(folder), folder
        if not isinstance(labels, str | Path | None):
            raise InputError(
                "A list of labels needs a list of files in the same order. Pass that in place of the folder."
            )
        try:
            found = load_dataset(folder, labels=labels, label_column=label_column, path_column=path_column)
        except IncompleteDataError as error:
            shortfall = str(error).partition(" Get the complete set")[0]
            raise InputError(f"{shortfall} Restore the missing files, or remove their rows from the table.") from None
    elif isinstance(images, ImageSet) and labels is None:
        found = images
    else:
        found = _paired(read_images(images), labels)
    n_classes = len(np.unique(found.labels))
    if n_classes < 2:
        raise InputError(f"{found.name} has images of {n_classes} class. A classifier needs two classes or more.")
    if len(found) > MAX_LABELLED or n_classes > MAX_CLASSES:
        raise InputError(
            f"{found.name} has {len(found):,} labelled images in {n_classes:,} classes. "
            f"Use at most {MAX_LABELLED:,} in {MAX_CLASSES:,}; the rest can go in as unlabelled."
        )
    return found


def _folder_of(table: Path) -> Path:
    """The folder that holds the files which a table names, or else the table's own."""
    if is_image(table.name):
        raise InputError(
            f"{shown(table)} is one image. Pass a folder of class folders, or a table of paths and labels."
        )
    cells = {cell for rows in readings(table) for _, row in rows for cell in row if is_image(cell)}
    found = (existing(cell.replace("\\", "/"), table.parent, Path.cwd()) for cell in cells)
    beside, *folders = (Path(os.path.normpath(path)).parent for path in (table, *found) if path)
    return beside if all(each.is_relative_to(beside) for each in folders) else Path(os.path.commonpath(folders))


def _paired(images: ImageSet, labels: Any) -> ImageSet:
    import pandas as pd  # slow to import

    if isinstance(labels, Mapping):
        raise InputError("labels is a mapping. Pass its files and its labels as two lists: list(d), list(d.values()).")
    listed = [] if labels is None or isinstance(labels, str | Path) else list(labels)
    if len(listed) != len(images):
        raise InputError(f"There are {len(images)} files and {len(listed)} labels. Pass a label for each file.")
    names = ["" if pd.isna(label) else str(label).strip() for label in listed]
    if blank := [file for file, name in zip(images.files, names, strict=True) if not name]:
        raise InputError(f"These files have no label: {some(blank)}. Label them, or pass them as unlabeled.")
    whole = all(
        isinstance(label, Real) and not isinstance(label, bool) and float(label).is_integer() for label in listed
    )
    classes, indices = np.unique(np.array(listed, np.int64) if whole else np.array(names), return_inverse=True)
    return ImageSet(images.name, images.root, images.files, indices, classes.tolist())
