import re
from pathlib import Path

import cdfsl_lib

ORDER = [
    *("errors", "validation", "locations", "progress", "store", "hardware", "data", "samplers", "losses", "metrics"),
    *("models", "evaluation", "episodic_evaluation", "extraction", "training", "classifier", "study", "study.running"),
]


def rank(module):
    return max(place for place, name in enumerate(ORDER) if f"{module}.".startswith(f"{name}."))


def test_imports_flow_one_way():
    package = Path(cdfsl_lib.__file__).parent
    for path in set(package.rglob("*.py")) - {package / "__init__.py", *package.glob("template/*/*")}:
        module = ".".join(path.relative_to(package).with_suffix("").parts)
        for imported in re.findall(r"from cdfsl_lib\.([\w.]+) import", path.read_text("utf-8")):
            assert rank(imported) <= rank(module), f"{module} imports {imported}"
