"""The Jupytext notebooks as data: their parameters, and the cells that describe their work."""

import ast
import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jupytext
from nbformat import NotebookNode

from cdfsl_lib.errors import InputError, RunError, unknown
from cdfsl_lib.locations import project_root, shown
from cdfsl_lib.study.session import Study


class NotebookError(RunError):
    """A cell failed. The message names the notebook and the cell."""

    def __init__(self, notebook: str, index: int, source: str, kind: str, message: str) -> None:
        first_line = source.strip().splitlines()[0]
        cause = message if kind.endswith(("InputError", "DataError")) else f"{kind}: {message}"
        super().__init__(f"{cause}\nIn {notebook}, cell {index + 1}: {first_line}")


def tagged(node: NotebookNode, tag: str) -> list[NotebookNode]:
    return [cell for cell in node.cells if tag in cell.metadata.get("tags", [])]


class Notebook:
    def __init__(self, path: Path) -> None:
        self.name, self.number = path.stem, path.stem.partition("_")[0]
        self._node = jupytext.read(path)
        try:
            self.defaults = {name: ast.literal_eval(value) for name, value in self._assignments().items()}
        except (SyntaxError, ValueError):
            raise InputError(
                f"The parameters cell of {shown(path)} must hold literals only. Derive values in the next cell."
            ) from None

    def _assignments(self) -> dict[str, ast.expr]:
        found = {}
        for cell in tagged(self._node, "parameters")[:1]:
            for statement in ast.parse(cell.source).body:
                if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
                    found[ast.unparse(target)] = statement.value
        return found

    def with_values(self, values: Mapping[str, Any]) -> NotebookNode:
        """The notebook with a profile written into its parameters cell.

        Papermill would put it in an injected cell, which the next use of papermill silently replaces.
        """
        node = copy.deepcopy(self._node)
        node.metadata.pop("jupytext", None)
        for cell in tagged(node, "parameters")[:1]:
            lines = cell.source.encode().split(b"\n")  # ast counts columns in bytes
            for name, old in reversed(self._assignments().items()):
                if name in values and values[name] != self.defaults[name]:
                    first, last = old.lineno - 1, (old.end_lineno or old.lineno) - 1
                    new = repr(values[name]).encode()
                    lines[first : last + 1] = [lines[first][: old.col_offset] + new + lines[last][old.end_col_offset :]]
            cell.source = b"\n".join(lines).decode()
        for index, cell in enumerate(node.cells):
            cell.id = f"cell-{index + 1}"  # not random, so that reruns differ only in their outputs
        return node

    def study(self, values: Mapping[str, Any]) -> Study | None:
        """Run only the cells tagged "plan", which list experiments and compute nothing."""
        namespace = copy.deepcopy(self.defaults) | dict(values)
        for index, cell in enumerate(self._node.cells):
            if "plan" in cell.metadata.get("tags", []):
                try:
                    exec(cell.source, namespace)
                except Exception as error:
                    raise NotebookError(self.name, index, cell.source, type(error).__name__, str(error)) from error
        return next((value for value in namespace.values() if isinstance(value, Study)), None)


def all_notebooks() -> list[Notebook]:
    paths = sorted((project_root() / "notebooks").glob("[0-9]*.py"))
    if not paths:
        raise InputError("There is no notebooks/ folder with numbered notebooks here. Run this inside the study.")
    return [Notebook(path) for path in paths]


def choose(notebooks: Sequence[Notebook], wanted: Sequence[str]) -> list[Notebook]:
    """By number ("02" or "2"), name or path. With none wanted, all of them."""
    known = {key: notebook for notebook in notebooks for key in (notebook.number, notebook.name)}
    keys = [Path(name).stem.zfill(2) for name in wanted]
    for key in keys:
        if key not in known:
            raise unknown("notebook", key, [notebook.name for notebook in notebooks])
    return [notebook for notebook in notebooks if not keys or notebook in map(known.get, keys)]
