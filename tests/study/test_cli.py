import nbformat
import pytest

from cdfsl_lib.study.running.cli import main

NOTEBOOK = """# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% tags=["parameters"]
flag = True  # é stays
divisor = 1

# %% tags=["headline"]
f"flag is {flag!r}, and {6 // divisor}"
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "-p", "n_episode", "5"], "Did you mean 'n_episodes'"),
        (["demo", "01", "-p", "n_way", "3"], "Unknown parameter 'n_way'"),
        (["demo", "-p", "n_way", "five"], "n_way cannot be 'five'"),
        (["demo", "-p", "n_way", "true"], "n_way cannot be True"),
        (["demo", "-p", "partial", "maybe"], "partial cannot be 'maybe'"),
        (["demo", "-p", "n_way", "50"], "Use n_way="),
        (["demo", "00", "-p", "n_shot", "500"], "n_shot="),
        (["demo", "02", "-p", "methods", "simclear"], "Did you mean 'simclr'"),
        (["demo", "02", "-p", "targets", "eurosta"], "Did you mean 'eurosat'"),
        (["demo", "02", "-p", "overrides", "{all: {lerning_rate: 1}}"], "Did you mean 'learning_rate'"),
        (["demo", "03", "-p", "extractors", "resnet1o1"], "Did you mean 'resnet101'"),
        (["demo", "30", "-p", "timed_methods", "ssl/mocko"], "Did you mean 'moco'"),
        (["00", "-p", "target", "plantae"], "Nothing can run"),
        (["demo", "02", "-p", "sources", "photos"], "{key: value}"),
        (["lapotp"], "Did you mean 'laptop'"),
        (["demo", "77"], "Unknown notebook"),
    ],
)
def test_mistakes_are_refused_before_any_work(arguments, message, project, capsys):
    assert main(["run", *arguments]) == 1
    error = capsys.readouterr().err
    assert message in error and "Traceback" not in error
    assert not (project / "outputs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_episods: 5", "Did you mean 'n_episodes'"),
        ("01_datasets: {n_way: 3}", "under 01_datasets"),
        ("n_way: [", "not valid YAML"),
        ("- n_way", "should hold lines"),
    ],
)
def test_mistakes_in_a_profile_are_refused(text, message, project, capsys):
    (project / "mine.yml").write_text(text)
    assert main(["run", "mine.yml"]) == 1
    assert message in capsys.readouterr().err


def test_a_users_notebook_runs_and_a_failure_names_its_cell(project, capsys):
    (project / "notebooks/40_mine.py").write_text(NOTEBOOK, encoding="utf-8")
    (project / "mine.yml").write_text("divisor: 2\r\n", encoding="utf-8-sig")
    assert main(["run", "mine.yml", "40", "-p", "flag", "false"]) == 0
    assert "flag is False, and 3" in capsys.readouterr().out
    output = project / "outputs/mine/40_mine.ipynb"
    assert nbformat.read(output, 4).cells[0].source == "flag = True  # é stays\ndivisor = 2"

    finished = output.read_bytes()
    assert main(["run", "mine.yml", "40", "-p", "divisor", "0"]) == 1
    error = capsys.readouterr().err
    assert "ZeroDivisionError" in error and "40_mine" in error and "cell 3" in error
    assert output.read_bytes() == finished and output.with_suffix(".failed.ipynb").exists()


def test_a_list_typed_with_spaces_is_not_taken_for_notebooks(project, capsys):
    with pytest.raises(SystemExit):
        main(["run", "demo", "02", "-p", "seeds", "0", "1"])
    assert "Write a list as 0,1" in capsys.readouterr().err
