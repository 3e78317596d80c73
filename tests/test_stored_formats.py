"""What release 0.1 stored still opens."""

import pandas as pd
import torch

import cdfsl_lib as cd
from cdfsl_lib import store
from cdfsl_lib.models.pretraining import Supervised
from cdfsl_lib.study.results import CSV_COLUMNS, replace_rows
from cdfsl_lib.training.loop import Training


def test_results_without_the_newer_columns_keep_their_rows(tmp_path):
    old = pd.DataFrame([dict.fromkeys(CSV_COLUMNS[: CSV_COLUMNS.index("variant")], "007")])
    old.to_csv(path := tmp_path / "results.csv", index=False)
    replace_rows(path, "11", pd.DataFrame([dict.fromkeys(CSV_COLUMNS, 1) | {"notebook": "11", "not_run": ""}]))
    both = pd.read_csv(path, dtype=str)
    assert list(both) == CSV_COLUMNS and len(both) == 2 and both[old.columns][:1].equals(old)


def test_a_checkpoint_without_the_newer_values_resumes(tmp_path):
    def start(seed):
        method = Supervised(cd.load_backbone("test_resnet", seed=seed), "ab")
        return Training(method, torch.optim.SGD(method.parameters()), 9)

    saved, resumed, path = start(0), start(1), tmp_path / "checkpoint"
    saved._save(path)
    store.write(path, "checkpoints", store.Record(store.read(path, "checkpoints").tensors, {"step": 4, "best_loss": 1}))
    resumed._resume(path)
    assert resumed.step == 4 and resumed.method.backbone.identity == saved.method.backbone.identity
