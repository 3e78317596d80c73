import re
import shutil
import warnings
from pathlib import Path

import pytest

import cdfsl_lib as cd
from cdfsl_lib.classifier.model import EstimateWarning
from cdfsl_lib.models.episodic import EPISODIC_METHODS
from cdfsl_lib.models.ours.recipe import Recipe
from cdfsl_lib.models.pretraining import SSL_METHODS
from cdfsl_lib.study.parameters import Parameters
from cdfsl_lib.study.results import CSV_COLUMNS

DOCS = Path(__file__).parents[1] / "docs"


def run_examples(page):
    namespace = {"__name__": "example"}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(block, namespace)
    return namespace


def test_the_episodic_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(EPISODIC_METHODS, "nearest", None)  # so that it is removed afterwards
    namespace = run_examples("episodic.md")
    assert min(namespace["score"].mean, namespace["mine"].mean) > 40


def test_the_example_for_own_images_runs_with_the_whole_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes = cd.load_dataset("demo_scenes")
    for label in (0, 4):
        for count, path in enumerate(scenes.subset(scenes.labels == label).paths[:120:15]):
            folder = tmp_path / ([f"my_classes/{label}"] * 4 + ["my_pile"] * 2 + ["my_new_images"] * 2)[count]
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / f"{label} {count}.png")
    try:
        with warnings.catch_warnings(action="ignore", category=EstimateWarning):
            namespace = run_examples("own-images.md")
    except cd.MissingDataError as error:
        pytest.skip(str(error))
    assert namespace["predictions"]["label"].tolist() == ["0", "0", "4", "4"]
    assert namespace["probabilities"].max(axis=1).tolist() == namespace["predictions"]["confidence"].tolist()


def test_every_option_is_documented():
    text = "".join((DOCS / page).read_text("utf-8") for page in ("episodic.md", "t3s.md", "recipe.md"))
    names = {name for method in EPISODIC_METHODS.values() for name in method.Options.model_fields}
    assert {*names, *EPISODIC_METHODS, *Recipe.model_fields} <= set(re.findall(r"`([\w+]+)", text))


def test_links_resolve():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [each.lower().replace(" ", "-") for each in headings], f"{page.name}: {anchor}"


def test_the_librarys_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(SSL_METHODS, "decorrelate", None)  # so that it is removed afterwards
    namespace = run_examples("library.md")
    assert namespace["probe"].mean > 40
    assert len(namespace["mine"].history) == 2
    assert cd.load_backbone("digits.safetensors").identity == namespace["backbone"].identity


def test_every_parameter_and_column_is_documented():
    for page, names in [("parameters.md", Parameters.model_fields), ("formats.md", CSV_COLUMNS)]:
        assert set(names) <= set(re.findall(r"`(\w+)`", (DOCS / page).read_text("utf-8")))
