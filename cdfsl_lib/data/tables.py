"""Reading a user's label table, as people and spreadsheets save it."""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from pathlib import Path

from cdfsl_lib.data.folders import is_image, list_files
from cdfsl_lib.data.listing import Listing, some
from cdfsl_lib.data.sheets import Rows, readings
from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import shown

SAMPLED_ROWS = 1000  # enough to tell which column names the images
LABEL_HEADINGS = {"label", "labels", "class", "classname", "category"}


def _plain(text: str) -> str:
    """One spelling for texts that look alike: accents composed, and any run of blanks as one space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _fold(text: str) -> str:
    return _plain(text).casefold()


def _heading(text: str) -> str:
    return re.sub(r"[\s_-]", "", _fold(text))


def _as_path(cell: str) -> str:
    return "/".join(part for part in cell.replace("\\", "/").split("/") if part != ".")


class ImageIndex:
    """Finds the files that a cell may mean: by path, by the end of a path, or without the extension."""

    def __init__(self, folder: Path) -> None:
        self.files = set(list_files(folder))
        self.folder_name = _fold(folder.resolve().name)
        self.by_ending: dict[str, list[str]] = defaultdict(list)
        for file in sorted(self.files):
            parts = [self.folder_name, *_fold(file).split("/")]
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                self.by_ending[ending].append(file)
                self.by_ending[ending.rpartition(".")[0]].append(file)

    def find(self, cell: str) -> list[str]:
        if (path := _as_path(cell)) in self.files:
            return [path]
        parts = _fold(path).split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        # A longer path must lead through this folder, or test/1.jpg would be taken for train/1.jpg.
        keys = [endings[0], *(ending for ending in endings[1:] if ending.startswith(f"{self.folder_name}/"))]
        if parts[0] == "" or parts[0].endswith(":"):  # an absolute path, perhaps from another machine
            keys += [f"{self.folder_name}/{ending}" for ending in endings]
        return next((self.by_ending[key] for key in keys if key in self.by_ending), [])


def _read(folder: Path, table: Path, path_column: str | None) -> tuple[ImageIndex, list[str], Rows, int]:
    """The images, the header, the rows below it, and which column names the images."""
    index = ImageIndex(folder)
    # The right sheet or separator is the one under which a column names the most images.
    rows, scores = max(((rows, _scores(rows, index)) for rows in readings(table)), key=lambda r: max(r[1]))
    where = shown(table)
    if not max(scores)[0]:
        raise InputError(
            f"No column of {where} names images in {shown(folder)}/. The table needs a column of file names "
            "and a column of labels, and the folder must hold those files."
        )
    header, body = _split_header(rows, scores.index(max(scores)), index)
    if path_column is None:
        best = [column for column, score in enumerate(scores) if score == max(scores)]
        return index, header, body, _only(best, header, where, "path_column")
    return index, header, body, _named(path_column, header, where)


def read_headings(folder: Path, table: Path) -> list[str]:
    """Of all columns but the one that names the images."""
    _, header, _, path_at = _read(folder, table, None)
    return [name for column, name in enumerate(header) if name and column != path_at]


def read_label_table(folder: Path, table: Path, label_column: str | None, path_column: str | None) -> Listing:
    """The images below `folder` that `table` labels. Every cell is text, so 007 and NA are labels."""
    (index, header, body, path_at), where = _read(folder, table, path_column), shown(table)
    if label_column is None:
        others = [column for column, name in enumerate(header) if name and column != path_at]
        usual = [column for column in others if _heading(header[column]) in LABEL_HEADINGS]
        label_at = _only(usual or others, header, where, "label_column")
    else:
        label_at = _named(label_column, header, where)
    width = max(column for column, name in enumerate(header) if name) + 1
    for number, cells in body:
        if any("\n" in cell and any(map(is_image, re.split(r"[,;|\s]", cell))) for cell in cells):
            raise InputError(f"Row {number} of {where} opens a quote that swallows later rows. Close it.")
        if any(cells[width:]):
            raise InputError(
                f"Row {number} of {where} has more cells than the header. "
                "Give every column a heading, and put quotes around a cell that contains the separator."
            )
    pairs = [(number, cells[path_at], cells[label_at]) for number, cells in body if cells[path_at]]
    return _match(pairs, index, folder, where)


def _scores(rows: Rows, index: ImageIndex) -> list[tuple[int, int]]:
    """For each column, how many different images it names, and how many of those with an extension."""
    sample = [cells for _, cells in rows[:: len(rows) // SAMPLED_ROWS + 1] if sum(map(bool, cells)) > 1]
    scores = []
    for column in zip(*sample, strict=True):
        names = [cell for cell in set(column) if cell and index.find(cell)]
        scores.append((len(names), sum(map(is_image, names))))
    return scores or [(0, 0)]


def _split_header(rows: Rows, path_at: int, index: ImageIndex) -> tuple[list[str], Rows]:
    """The header is the row just above the first image. What is above that is a title."""
    rows = [(number, cells) for number, cells in rows if sum(map(bool, cells)) > 1 or _names(cells, path_at, index)]
    paths = [cells[path_at] for _, cells in rows]
    # The first images may be missing from the disk; their names still look like those that are there.
    form = re.sub(r"\d+", "0", next(path for path in paths if path and index.find(path)))
    first = next(at for at, path in enumerate(paths) if is_image(path) or re.sub(r"\d+", "0", path) == form)
    if first == 0:
        return [f"column {at + 1}" if cell else "" for at, cell in enumerate(rows[0][1])], rows
    header = rows[first - 1][1]
    body = [(number, cells) for number, cells in rows[first:] if cells != header]
    return [name or ("file" if at == path_at else "") for at, name in enumerate(header)], body


def _names(cells: list[str], path_at: int, index: ImageIndex) -> bool:
    return bool(cells[path_at] and index.find(cells[path_at]))


def _only(columns: list[int], header: list[str], where: str, option: str) -> int:
    if len(columns) != 1:
        names = some([header[column] for column in columns] or header, most=30)
        raise InputError(f"It is not clear which column of {where} to use: {names}. Choose one with {option}.")
    return columns[0]


def _named(name: str, header: list[str], where: str) -> int:
    columns = [at for at, heading in enumerate(header) if _heading(heading) == _heading(str(name))]
    if len(columns) != 1:
        raise InputError(
            f"{where} has {len(columns) or 'no'} columns called {name!r}. Use one that occurs once: "
            f"its columns are {some(header, most=30)}."
        )
    return columns[0]


def _match(pairs: list[tuple[int, str, str]], index: ImageIndex, folder: Path, where: str) -> Listing:
    labels, files, blank = {}, {}, []
    seen: dict[str, tuple[int, str]] = {}
    for number, cell, text in pairs:
        if not text:
            blank.append(cell)
            continue
        entry, label, found = _as_path(cell), _plain(text), index.find(cell)
        if len(found) > 1:
            raise InputError(f"Row {number} of {where}: {cell!r} could be {some(found)}. Write its whole path.")
        first_row, first_label = seen.setdefault(found[0] if found else entry, (number, label))
        if first_label != label:
            raise InputError(
                f"Rows {first_row} and {number} of {where} label {cell!r} as both {first_label!r} and "
                f"{label!r}. Keep one label per image."
            )
        if first_row == number:
            labels[entry] = label
            if found:
                files[entry] = found[0]
    if not files:
        raise InputError(f"{where} labels no image in {shown(folder)}. Fill in its label column, or choose another.")
    if blank:
        warnings.warn(f"Images without a label in {where} are left out: {some(blank)}.", stacklevel=4)
    spellings = Counter(map(_fold, set(labels.values())))
    if twins := sorted(label for label in set(labels.values()) if spellings[_fold(label)] > 1):
        warnings.warn(f"Labels that differ only in case count as different classes: {some(twins)}.", stacklevel=4)
    return Listing(folder, labels, files)
