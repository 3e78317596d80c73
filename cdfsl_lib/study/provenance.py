"""What a notebook ran with, so that the run can be repeated."""

import json
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from cdfsl_lib import store
from cdfsl_lib.study.workshop import Workshop


def package_versions() -> dict[str, str]:
    """Of this package and those that it requires."""
    required = [re.split(r"[^\w-]", line)[0] for line in metadata.requires("cdfsl") or () if "extra ==" not in line]
    return {name: metadata.version(name) for name in ["cdfsl", *required]}


def write_record(path: Path, workshop: Workshop) -> None:
    sets = sorted(workshop.loaded.items())
    record = {
        "parameters": workshop.parameters.model_dump(mode="json", exclude_unset=True),
        "hardware": str(workshop.hardware),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "packages": package_versions(),
        "data": {
            name: {"images": len(each), "partial": each.partial, "identity": each.identity} for name, each in sets
        },
    }
    with store.atomic(path) as scratch:
        scratch.write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n", "utf-8")


def read_records(folder: Path) -> dict[str, dict[str, Any]]:
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))}
