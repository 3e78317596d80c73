"""The verdicts on T3S, and the task-agnostic test on a user's table."""

import numpy as np
import pytest

import cdfsl_lib as cd
from cdfsl_lib.study import findings
from cdfsl_lib.study.observations import TESTS, judge
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.t3s import tables
from cdfsl_lib.study.t3s.claims import published_body

TINY = {"backbone": "test_resnet", "source": "demo_photos", "image_size": 16, "trunk": {"budget": 64}, "budget": 64}
TINY |= {"n_way": 3, "n_shot": 2, "n_query": 2, "n_episodes": 60}


def test_a_published_effect_is_the_difference_of_the_printed_cells():
    (row,) = judge(["T7"], [published_body([3])]).itertuples()
    assert row.verdict == "supported" and row.effect == pytest.approx(68.30 - 66.55)


def test_the_findings_cover_every_claim_and_say_what_has_not_run(project):
    cells = findings.claims_table(findings.all_verdicts(Study("99_findings", {}))).cells
    assert list(cells.index) == list(TESTS) and set(cells["This run"]) == {"not run yet"}
    assert not cells["Published"].str.contains("not").any()


@pytest.fixture
def traits(image_set, tmp_path):
    """Brightness and colour can be seen, the lottery cannot, and every serial number is a class of one."""
    random, rows, arrays = np.random.default_rng(0), ["photo;light;colour;lottery;serial"], []
    for index in range(48):
        light, colour = index % 2, index // 2 % 3
        arrays.append((random.integers(20, size=(16, 16, 3)) + 120 * light + 100 * np.eye(3)[colour]).astype(np.uint8))
        rows.append(f"{index}.png;{light};{'rgb'[colour]};{random.integers(2)};no {index}")
    image_set(arrays)
    (tmp_path / "table.csv").write_text("\n".join(rows))
    return str(tmp_path)


def test_each_episode_draws_a_criterion_from_a_users_table(traits):
    study = Study("13", TINY | {"labels": "table.csv"})
    targets = study.workshop.add_criteria(traits)
    results = study.measure(study.episodic("protonet", target=targets, n_shot=2))
    assert results["n_episodes"].sum() == 60 and results["n_way"].tolist() == [2, 3, 2]
    assert results["accuracy"][0] > 70 > results["accuracy"][2]
    columns = ["light (2-way)", "colour (3-way)", "lottery (2-way)", "All episodes"]
    assert tables.criteria_table(results, "").cells.columns.tolist() == columns


def test_a_criterion_that_cannot_fill_an_episode_is_refused(traits):
    with pytest.raises(cd.InputError, match=r"two classes of 4 images.*serial"):
        Study("13", TINY | {"labels": "table.csv", "criteria": ["light", "serial"]}).workshop.add_criteria(traits)


def test_a_transductive_row_is_marked():
    study = Study("11", TINY | {"n_episodes": 2, "episodic": {"relationnet": {"batch_statistics": True}}})
    results = study.measure(study.episodic(["relationnet", "protonet"], target="demo_scenes", n_shot=2))
    assert list(tables.accuracy_table(results, "").cells.index)[:2] == ["RelationNet*", "ProtoNet"]
