"""Loading a dataset by its catalog name or from a user's folder."""

import hashlib
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from cdfsl_lib.data.catalog import CATALOG, Dataset
from cdfsl_lib.data.demo import demo_folder
from cdfsl_lib.data.download import install
from cdfsl_lib.data.folders import list_files, read_class_folders
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.listing import IncompleteDataError, Listing
from cdfsl_lib.data.tables import read_headings, read_label_table
from cdfsl_lib.errors import InputError, MissingDataError, unknown
from cdfsl_lib.locations import data_root, project_root, shown


def load_dataset(
    name_or_folder: str | Path,
    *,
    labels: str | Path | None = None,
    label_column: str | None = None,
    path_column: str | None = None,
    partial: bool = False,
    download: bool = True,
) -> ImageSet:
    """A set from the catalog, a folder of class folders, or a folder of images with the table `labels`.

    `partial` accepts a copy that lacks some of its listed images, and marks it.
    """
    labels = labels or _own_table(name_or_folder)
    if labels is None and (label_column, path_column) != (None, None):
        raise InputError('label_column and path_column choose from a table. Give one with labels="table.csv".')
    if isinstance(name_or_folder, str) and name_or_folder in CATALOG and labels is None:
        return _load_named(name_or_folder, partial, download)
    folder = find_folder(name_or_folder)
    if labels is None:
        return read_class_folders(folder).images(folder.name, partial)
    return read_label_table(folder, _find_table(labels, folder), label_column, path_column).images(folder.name, partial)


def label_columns(name_or_folder: str | Path, labels: str | Path | None = None) -> list[str]:
    """The headings that `load_dataset` would accept as `label_column`."""
    if (labels := labels or _own_table(name_or_folder)) is None:
        raise InputError(f"{name_or_folder} has no table of several label columns. Name one with the parameter labels.")
    folder = find_folder(name_or_folder)
    return read_headings(folder, _find_table(labels, folder))


def find_folder(name: str | Path) -> Path:
    if table := _own_table(name):
        if not ((own := _folder(str(name))) / table).exists():
            raise MissingDataError(f"{CATALOG[str(name)].title} is missing. {_instructions(str(name))}")
        return own
    folder = existing(name, Path.cwd(), project_root(), data_root())
    if folder is None and isinstance(name, str) and not {"/", "\\"} & set(name):
        raise InputError(f"{unknown('dataset', name, CATALOG)} No folder has that name either.")
    if folder is None or not folder.is_dir():
        raise InputError(f"{name} is not a folder. Pass the folder that holds the images.")
    return folder


def _own_table(name: str | Path) -> str | None:
    return CATALOG[name].table if isinstance(name, str) and name in CATALOG else None


def _find_table(labels: str | Path, folder: Path) -> Path:
    if (table := existing(labels, folder, Path.cwd(), project_root())) is None:
        raise InputError(f"The label table {labels} is not in {shown(folder)} or the working folder.")
    return table


def split_fingerprint(name: str) -> str | None:
    """The fingerprint of the unlabelled 20% that we regenerate, or None if the complete list is not here.

    It is the start of the SHA-256 of the sorted entries, one per line. A set with a table needs no images.
    """
    if name not in CATALOG:
        raise unknown("dataset", name, CATALOG)
    try:
        return _fingerprint(name, _list(name))
    except MissingDataError:
        return None


def existing(path: str | Path, *bases: Path) -> Path | None:
    candidates = (base / Path(path).expanduser() for base in bases)
    return next((candidate for candidate in candidates if path and candidate.exists()), None)


def _folder(name: str) -> Path:
    folder = CATALOG[name].folder
    return demo_folder(name) if folder is None else data_root() / folder


def _instructions(name: str) -> str:
    dataset = CATALOG[name]
    return f"Get {dataset.source}. Unpack it so that {shown(_folder(name))} holds {dataset.contents}."


def _list(name: str) -> Listing:
    dataset, folder = CATALOG[name], _folder(name)
    if dataset.n_images is None and not list_files(folder):
        raise MissingDataError(f"{dataset.title} is missing.")
    try:
        return dataset.layout(folder)
    except FileNotFoundError as error:
        raise MissingDataError(f"{dataset.title} is missing: {shown(folder)} has no {error}.") from None
    except InputError:
        raise
    except Exception as error:  # csv, scipy and plain unpacking each fail in their own way on a damaged table
        raise MissingDataError(f"{dataset.title}'s table in {shown(folder)} is damaged ({error!r}).") from error


def _list_with_images(name: str, download: bool) -> Listing:
    dataset = CATALOG[name]
    try:
        listing = _list(name)
        if not listing.files:
            raise MissingDataError(f"{dataset.title} is missing: none of its images is here.")
    except MissingDataError:
        if not (download and dataset.archive):
            raise
        install(dataset.archive, _folder(name))
        return _list_with_images(name, download=False)
    return listing


def _load_named(name: str, partial: bool, download: bool) -> ImageSet:
    dataset: Dataset = CATALOG[name]
    try:
        listing = _list_with_images(name, download)
    except MissingDataError as error:
        raise MissingDataError(f"{error} {_instructions(name)}") from None
    try:
        images = listing.images(name, partial, dataset.n_images)
    except IncompleteDataError as error:
        raise IncompleteDataError(f"{error} {_instructions(name)}") from None
    if dataset.fingerprint and _fingerprint(name, listing) not in (None, dataset.fingerprint):
        warnings.warn(
            f"This copy of {dataset.title} has the right number of images, but other file names than the "
            f"paper's, so its split is not the paper's. {_instructions(name)}",
            stacklevel=3,
        )
    return replace(images, unlabeled_end=dataset.unlabeled_end)


def _fingerprint(name: str, listing: Listing) -> str | None:
    dataset, entries = CATALOG[name], sorted(listing.labels)
    if len(entries) != dataset.n_images:
        return None
    labels = np.zeros(len(entries), dtype=np.int64)
    listed = ImageSet(name, listing.root, entries, labels, [name], unlabeled_end=dataset.unlabeled_end)
    return hashlib.sha256("\n".join(listed.split()[0].files).encode()).hexdigest()[:12]
