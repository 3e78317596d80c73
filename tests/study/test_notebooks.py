"""The demo profile from an empty cache, through the commands that users type."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import cdfsl_lib as cd
from cdfsl_lib.study.observations import TESTS
from cdfsl_lib.study.provenance import read_records

REPOSITORY = Path(__file__).parents[2]
NAMES = sorted(path.stem for path in (REPOSITORY / "notebooks").glob("*.py"))


@pytest.fixture(scope="module")
def demo(copy_project, tmp_path_factory):
    """The project's folder, a function that runs a command there, and what ./run_all.sh printed."""
    folder = copy_project(tmp_path_factory.mktemp("a study"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CDFSL_")}
    environment["PATH"] = str(Path(sys.executable).parent) + os.pathsep + environment["PATH"]

    def run(*command):
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    finished = run("bash", "run_all.sh")
    assert finished.returncode == 0, finished.stderr
    return folder, run, finished.stdout


def code_cells(node):
    return [cell for cell in node.cells if cell.cell_type == "code"]


def test_the_run_lists_its_work_then_prints_headlines_and_where_to_look(demo):
    folder, _, printed = demo
    assert printed.index("distinct training runs") < printed.index("Running") < printed.index("SL on the source")
    assert "outputs/demo/" in printed.splitlines()[-1]
    assert not (folder / ".venv").exists(), "the environment that has the package is used"


def test_the_plan_was_what_was_measured(demo):
    folder, _, printed = demo
    planned = {name: int(count) for name, count in re.findall(r"(\w+): .* (\d+) accuracies", printed)}
    assert pd.read_csv(folder / "outputs/demo/results.csv")["notebook"].value_counts().to_dict() == planned


def test_tables_and_figures_are_saved_in_both_formats(demo):
    def stems(pattern):
        return {path.stem for path in (demo[0] / "outputs/demo").glob(pattern)}

    assert "02_table2_9" in stems("tables/*.csv") == stems("tables/*.tex")
    assert "03_figure1_6_map" in stems("figures/*.png") == stems("figures/*.pdf")


def test_the_report_has_every_claim_links_that_resolve_and_nothing_to_fetch(demo):
    folder = demo[0] / "outputs/demo"
    report = BeautifulSoup((folder / "report.html").read_bytes(), "html.parser")
    assert set(TESTS) <= {cell.get_text() for cell in report.select("th")} and "not run yet" not in report.get_text()
    pages = {link["href"] for link in report.select("a") if "//" not in link["href"]}
    assert pages == {f"pages/{name}.html" for name in NAMES[:-1]}
    for page in [report, *(BeautifulSoup((folder / page).read_bytes(), "html.parser") for page in pages)]:
        assert all(each["src"].startswith("data:") for each in page.select("[src]")) and not page.select("script, link")
        assert not any("$" in cell.get_text() or "\\" in cell.get_text() for cell in page.select(".text_cell_render"))


def test_each_notebook_records_what_it_ran_with(demo):
    records = read_records(demo[0] / "outputs/demo/runs")
    assert list(records) == NAMES
    record = records["02_sl_vs_ssl"]
    assert record["parameters"]["n_way"] == 5 and record["packages"]["pandas"] == pd.__version__
    assert record["data"]["demo_digits"]["images"] == 1797


def test_nbval_recomputes_the_same_outputs(demo):
    folder, run, _ = demo
    for path in sorted(folder.glob("outputs/cache/scores/*.safetensors"))[::8]:  # a sample, to keep this short
        path.unlink()
    paths = [folder / f"outputs/demo/{name}.ipynb" for name in NAMES]
    cells = [cell for path in paths for cell in code_cells(nbformat.read(path, 4))]
    assert all(cell.execution_count for cell in cells), "nbval compares nothing in a cell that never ran"
    finished = run(sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", *paths)
    assert f"{len(cells)} passed" in finished.stdout and finished.returncode == 0, finished.stdout


def test_nbval_fails_on_one_changed_number(demo):
    folder, run, _ = demo
    node = nbformat.read(folder / "outputs/demo/02_sl_vs_ssl.ipynb", 4)
    data = next(cell for cell in node.cells if "headline" in cell.metadata.get("tags", [])).outputs[0].data
    data["text/plain"] = re.sub(r"(\d) ±", lambda digit: f"{(int(digit[1]) + 1) % 10} ±", data["text/plain"], count=1)
    nbformat.write(node, folder / "changed.ipynb")
    finished = run(sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "changed.ipynb")
    assert re.search(r"\b1 failed", finished.stdout), finished.stdout


def test_a_users_folders_give_predictions_and_their_names_stay_text(demo):
    folder, run, _ = demo
    scenes, names = cd.load_dataset("demo_scenes"), ["=HYPERLINK(1)", "<script>x"]
    for label, name in zip((0, 4), names, strict=True):
        for count, path in enumerate(scenes.subset(scenes.labels == label).paths[:75:15]):
            (place := folder / ("my classes/" + name if count else "@new")).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, place / f"<b>{label} {count}.PNG")
    (folder / "my classes" / names[0] / "notes.txt").touch()
    folders = ["-p", "labelled", "my classes", "-p", "predict", "@new"]
    finished = run("bash", "run_all.sh", "demo", "20", *folders, "-p", "profile", "own", "-p", "minutes", "0")
    assert finished.returncode == 0, finished.stderr
    predictions = pd.read_csv(folder / "outputs/own/predictions.csv")
    assert predictions["label"].tolist() == [f"'{names[0]}", names[1]] and predictions["path"][0].startswith("'@new/")
    page = BeautifulSoup((folder / "outputs/own/pages/20_your_images.html").read_bytes(), "html.parser")
    assert not page.select("script, b") and names[1] in page.get_text() and "notes.txt" in page.get_text()
    assert set(cd.FewShotClassifier.load(folder / "outputs/own/classifier.safetensors").classes_) == set(names)


def test_plain_papermill_takes_an_override(demo):
    folder, run, _ = demo
    overrides = "-p n_way 3 -p partial false -p profile mine".split()  # noqa: SIM905
    finished = run("papermill", "outputs/demo/02_sl_vs_ssl.ipynb", "out.ipynb", *overrides)
    assert finished.returncode == 0, finished.stderr
    assert set(pd.read_csv(folder / "outputs/mine/results.csv")["n_way"]) == {3}


@pytest.mark.parametrize("name", NAMES)
def test_the_committed_laptop_notebook_ran_this_code_to_its_end(name):
    executed = code_cells(nbformat.read(REPOSITORY / f"outputs/laptop/{name}.ipynb", 4))
    source = code_cells(jupytext.read(REPOSITORY / f"notebooks/{name}.py"))
    assert [cell.source for cell in executed[1:]] == [cell.source for cell in source[1:]], f"./run_all.sh laptop {name}"
    assert all(cell.execution_count for cell in executed)
    assert {output.output_type for cell in executed for output in cell.outputs} <= {"execute_result", "display_data"}
