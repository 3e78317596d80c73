"""A study made by `cdfsl init`, and opened by `cdfsl lab` in a real browser."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cdfsl_lib.study.running.cli import main

REPOSITORY = Path(__file__).parents[2]
SLOW_CELL = """
# %%
import time

from cdfsl_lib.progress import track

for _ in track(range(60), "Waiting", 60):
    time.sleep(0.1)
print("The end")
"""


def test_init_copies_the_study_and_overwrites_nothing(tmp_path, capsys):
    assert main(["init", str(tmp_path / "study")]) == 0
    for name in ("notebooks", "params"):
        copied = {path.name: path.read_bytes() for path in (tmp_path / "study" / name).iterdir()}
        assert copied == {path.name: path.read_bytes() for path in (REPOSITORY / name).glob("*.[py][ym]*")}
    (mine := tmp_path / "study/params/demo.yml").write_text("n_way: 3")
    assert main(["init", str(tmp_path / "study")]) == 1 and mine.read_text() == "n_way: 3"
    assert "exists already" in capsys.readouterr().err


@pytest.fixture
def lab(tmp_path):
    """The address of JupyterLab, started from a sub-folder of a new study by a user with no settings."""
    main(["init", str(tmp_path / "study")])
    first = tmp_path / "study/notebooks/00_start_here.py"
    first.write_text(first.read_text("utf-8").replace("epochs = 8", "epochs = 1") + SLOW_CELL, "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CDFSL_")}
    environment |= {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA")}
    (settings := tmp_path / "CONFIG/lab/user-settings/@jupyterlab/notebook-extension").mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')  # draw cells out of view too
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    command = [Path(sys.executable).with_name("cdfsl"), "lab", *options, "--expose-app-in-browser"]
    with subprocess.Popen(command, cwd=tmp_path / "study/params", env=environment) as server:
        try:
            while server.poll() is None and not list(tmp_path.glob("DATA/runtime/jpserver-*.json")):
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/?token=test"
        finally:
            server.terminate()


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromedriver")
def test_a_py_file_opens_as_a_notebook_and_runs(request, tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    from selenium.webdriver.support.wait import WebDriverWait

    options = webdriver.ChromeOptions()
    for argument in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1300,2600"):
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:

        def wait_for(selector, text=""):
            script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
            WebDriverWait(browser, 180).until(
                lambda _: any(text in each for each in browser.execute_script(script, selector)), selector
            )

        try:
            browser.get(request.getfixturevalue("lab"))
            wait_for(".jp-Notebook h1", "Start here")
            wait_for(".jp-Notebook-ExecutionIndicator[data-status=idle]")
            browser.execute_script("window.jupyterapp.commands.execute('notebook:run-all-cells')")
            wait_for(".jp-OutputArea .jupyter-widgets", "Waiting")
            wait_for(".jp-OutputArea .progress-bar")
            wait_for(".jp-OutputArea", "The end")
            wait_for(".jp-RenderedMarkdown mjx-container")
            wait_for(".jp-OutputArea table", "logistic")
            assert len(browser.find_elements("css selector", ".jp-OutputArea img")) == 3
            assert not browser.find_elements("css selector", "[data-mime-type='application/vnd.jupyter.stderr']")
        finally:
            browser.save_screenshot(str(tmp_path / "lab.png"))
    assert (tmp_path / "study/outputs/demo/figures/00_episode.png").exists()
