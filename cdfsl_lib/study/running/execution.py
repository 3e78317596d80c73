"""Jupytext → papermill → outputs/<profile>/."""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbformat import NotebookNode
from traitlets.config import Config

from cdfsl_lib import progress, store
from cdfsl_lib.locations import shown
from cdfsl_lib.study.running.notebooks import Notebook, NotebookError, tagged

Values = Mapping[Notebook, Mapping[str, Any]]


def execute_all(values: Values, overrides: Values, folder: Path) -> list[str]:
    """Returns the text of the cells tagged "headline"."""
    headlines = []
    for notebook in values:
        print(f"Running {notebook.name}", flush=True)
        started = time.monotonic()
        executed = execute(notebook, values[notebook], overrides[notebook], folder / f"{notebook.name}.ipynb")
        print(f"  finished in {time.monotonic() - started:.0f} s", flush=True)
        outputs = [output for cell in tagged(executed, "headline") for output in cell.outputs]
        headlines += [output.data["text/plain"] for output in outputs if output.output_type == "execute_result"]
    return headlines


def execute(notebook: Notebook, values: Mapping[str, Any], overrides: Mapping[str, Any], path: Path) -> NotebookNode:
    """The notebook at `path` is replaced only by one that ran to its end."""
    failed = path.with_suffix(".failed.ipynb")
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it knows neither our types nor annotated names
    with tempfile.TemporaryDirectory() as scratch, relaying_progress(Path(scratch) / "progress"):
        running = Path(scratch) / path.name
        try:
            node = papermill.execute_notebook(
                notebook.with_values(values),
                running,
                dict(overrides),
                progress_bar=False,
                request_save_on_cell_execute=False,
                shutdown_kernel="immediate",
                config=Config({"KernelManager": {"transport_encryption": "auto"}}),
            )
        except papermill.PapermillExecutionError as error:
            save(nbformat.read(running, 4), failed)
            place = f"{notebook.name} (saved as {shown(failed)})"
            raise NotebookError(place, error.cell_index, error.source, error.ename, error.evalue) from None
    if any(cell.cell_type == "code" and cell.source.strip() and not cell.execution_count for cell in node.cells):
        raise KeyboardInterrupt  # papermill swallows it, and returns what has run so far
    save(node, path)
    failed.unlink(missing_ok=True)
    return node


def save(node: NotebookNode, path: Path) -> None:
    """Without time stamps and this machine's paths, which would change with every run."""
    node.metadata.pop("papermill", None)
    for cell in node.cells:
        cell.metadata.pop("papermill", None)
        cell.metadata.pop("execution", None)
    with store.atomic(path) as scratch:
        nbformat.write(node, scratch)


@contextmanager
def relaying_progress(log: Path) -> Iterator[None]:
    """Print the lines that the kernel appends to `log`."""
    log.touch()
    stop = threading.Event()

    def relay() -> None:
        with log.open(encoding="utf-8") as file:
            while not stop.wait(0.1):
                for line in file.readlines():
                    print(f"  {line}", end="", flush=True)

    thread = threading.Thread(target=relay)
    os.environ[progress.LOG_VARIABLE] = str(log)
    thread.start()
    try:
        yield
    finally:
        os.environ.pop(progress.LOG_VARIABLE, None)
        stop.set()
        thread.join()
