import re
from dataclasses import replace

import pytest

import cdfsl_lib as cd
from cdfsl_lib.models import backbones
from cdfsl_lib.study import costs, experiments, published
from cdfsl_lib.study.results import describe
from cdfsl_lib.study.running.cli import main
from cdfsl_lib.study.running.notebooks import all_notebooks, choose
from cdfsl_lib.study.running.profiles import load_profile
from cdfsl_lib.study.session import LISTING_ONLY, Study


@pytest.fixture
def studies(project):
    profile = load_profile("paper", all_notebooks())
    return {each.number: each.study(profile.values_for(each) | {LISTING_ONLY: True}) for each in all_notebooks()}


def test_it_covers_every_published_accuracy_of_these_methods(studies):
    rows = [describe(each) for study in studies.values() for each in study.experiments if each.unlabeled_ratio == 0.2]
    planned = {tuple(row[name] for name in published.KEY) for row in rows}
    cells = published.cells().query("scheme != 'meta'")
    assert len(cells) > 1400
    assert set(cells[list(published.KEY)].itertuples(index=False, name=None)) - planned == set()


def test_it_covers_every_published_similarity_and_difficulty(studies):
    parameters = studies["03"].parameters
    for row in published.similarities().itertuples():
        assert any(name.startswith(row.extractor) for name in parameters.extractors)
        assert row.source in parameters.sources and row.target in parameters.targets
    planned = {
        (each.backbone, each.target, each.n_shot) for each in studies["03"].experiments if each.scheme == "target_sl"
    }
    assert set(published.difficulties()[["backbone", "target", "n_shot"]].itertuples(index=False, name=None)) <= planned


def test_it_uses_the_papers_settings(studies):
    def stages(scheme, source="mini_imagenet", **fields):
        experiment = experiments.Experiment(scheme, "eurosat", "resnet18", 5, source, **fields).normalised()
        return [config for config, *_ in studies["04"].workshop.model(experiment).stages]

    first, second = stages("sl->msl")
    assert (first.epochs, second.epochs, second.image_size, second.gamma) == (1000, 1000, 224, 0.875)
    assert second.batch_sizes(10**5, 10**5) == (64, 64) and second.learning_rates == (0.1,)
    assert [(each.epochs, each.batch_size) for each in stages("sl", "tiered_imagenet")] == [(90, 256)]
    assert [each.scheme for each in stages("sl->ssl", "imagenet")] == ["ssl"]
    assert [(each.epochs, each.cycles) for each in stages("ssl", schedule="repeated")] == [(2000, 2)]
    assert stages("msl->ssl", method="byol")[1].learning_rates == (0.1,)
    assert stages("sl->msl+", method="dynamic_distillation")[1].epochs == 60


def test_it_is_listed_without_running(studies, project, empty_cache, capsys, monkeypatch):
    monkeypatch.setattr(costs, "seconds_per_pass", lambda *_: 1 / 800)  # the paper's own rate
    assert main(["run", "paper", "--plan"]) == 0
    runs = {stage for study in studies.values() for stage in study.plan().runs(list(study.experiments))}
    printed = capsys.readouterr().out
    assert f"In all: {len(runs):,} distinct training runs" in printed and len(runs) > 500
    assert "image-net.org" in printed and printed.count("  resnet") == len(runs)
    assert "6 hours  resnet18: SSL (simclr) on crop_disease [epochs=1000]" in printed, "the paper reports 6.1"
    assert re.search(r"about [\d,]+ days .* up to [\d.]+[GT]B", printed)
    assert not (project / "outputs").exists() and not empty_cache.exists()


def test_every_kind_of_its_experiments_runs_at_tiny_size(studies, class_folders, monkeypatch):
    source, target = (class_folders(name, dict.fromkeys("ab", 12)) for name in ("source", "target"))
    public = cd.load_backbone("test_resnet", seed=9)
    public.classifier_for("ab")
    monkeypatch.setattr(backbones, "_download", lambda name: public)
    monkeypatch.setattr(experiments, "PUBLIC_SOURCE", source)  # it stands in for ImageNet
    kinds = {}
    for study in studies.values():
        for each in [each for each in study.experiments if each.scheme not in ("episodic", "ours")]:
            kind = each.scheme, each.method, each.gamma == "rising", each.schedule, bool(each.source_batch_size)
            own = source + "/" * (each.source != "imagenet") if each.source else ""
            kinds.setdefault(kind, replace(each, source=own, target=target, backbone="test_resnet", n_shot=1))
    tiny = {"epochs": 1, "image_size": 16, "public_image_size": 16, "n_way": 2, "n_query": 2, "n_episodes": 2}
    results = Study("tiny", dict(studies["02"].parameters) | tiny).measure(kinds.values())
    assert len(results) > 25 and results["accuracy"].between(0, 100).all()


@pytest.mark.parametrize("number", ["01", "02", "03", "04", "05", "11", "12", "13"])
def test_without_its_data_a_notebook_shows_experiments_as_not_run(number, project):
    (notebook,) = choose(all_notebooks(), [number])
    namespace = {}
    for cell in notebook.with_values(load_profile("paper", all_notebooks()).values_for(notebook)).cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
    saved = "".join(path.read_text("utf-8") for path in (project / "outputs/paper/tables").glob("*.tex"))
    assert "Not run" in saved or "Unpack it" in saved
