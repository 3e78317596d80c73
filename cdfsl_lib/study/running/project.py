"""Making a study folder from the installed package, and opening one in JupyterLab."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import cdfsl_lib
from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import project_root

FIRST_NOTEBOOK = "notebooks/00_start_here.py"


def template() -> Path:
    """A wheel carries the notebooks and profiles inside the package. In a checkout they lie beside it."""
    package = Path(cdfsl_lib.__file__).parent
    return package / "template" if (package / "template").is_dir() else package.parent


def init(folder: Path) -> None:
    sources = [*template().glob("notebooks/*.py"), *template().glob("params/*.yml")]
    copies = {folder / source.relative_to(template()): source for source in sorted(sources)}
    if taken := [copy for copy in copies if copy.exists()]:
        raise InputError(f"{taken[0]} exists already, and nothing was copied. Choose a new folder.")
    try:
        for copy, source in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)  # not its permissions: the installation may be read-only
    except OSError as error:
        raise InputError(f"{folder} could not be written ({error.strerror}). Choose another folder.") from None
    print(f"Copied notebooks/ and params/ to {folder}. Go there, and call `cdfsl run` or `cdfsl lab`.")


def lab(options: Sequence[str]) -> None:
    """With settings that open .py files as notebooks, which apply to this server only."""
    from jupyterlab.labapp import LabApp

    if not ((root := project_root()) / "notebooks").is_dir():
        raise InputError("There is no notebooks/ folder here. Run this inside the study, or make one with cdfsl init.")
    first = f"/lab/tree/{FIRST_NOTEBOOK}" if (root / FIRST_NOTEBOOK).exists() else "/lab"
    own = [f"--LabApp.app_settings_dir={Path(__file__).with_name('lab')}", f"--LabApp.default_url={first}"]
    LabApp.launch_instance([f"--ServerApp.root_dir={root}", *own, *options])
