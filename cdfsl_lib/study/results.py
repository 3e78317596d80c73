"""Results as tidy rows: this run beside the paper, and `results.csv`."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from cdfsl_lib import store
from cdfsl_lib.data.images import PAPER_RATIO
from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import cache_root
from cdfsl_lib.models.episodic import Options
from cdfsl_lib.study import published
from cdfsl_lib.study.experiments import EpisodicStage, Experiment, Model, Part
from cdfsl_lib.study.stages import TRUNK_EPOCHS
from cdfsl_lib.study.workshop import Workshop
from cdfsl_lib.training.config import PretrainConfig
from cdfsl_lib.training.episodic.train import check_classes

CSV_COLUMNS = (  # noqa: SIM905
    "notebook scheme method backbone source target n_way n_shot accuracy ci95 n_episodes image_size epochs seed "
    "partial published published_ci95 reduced collapsed n_query head augmentation gamma source_batch_size schedule "
    "unlabeled_ratio split_seed variant transductive"
).split()
COLUMNS = [*CSV_COLUMNS, "published_note", "ablation", "not_run", "left_out", "score", "experiment"]

PAPER_PROTOCOL = {"n_way": 5, "unlabeled_ratio": PAPER_RATIO, "head": "linear"}
PAPER_EPOCHS = {("sl", "tiered_imagenet"): 90}  # where they differ from the recipe's
PAPER_SOURCE_BATCH_SIZE, PAPER_IMAGE_SIZE, PAPER_EPISODES, PAPER_QUERIES = 64, 224, 600, 15
T3S_SOURCE, T3S_EPISODES = "mini_imagenet", 1000


def describe(experiment: Experiment) -> dict[str, Any]:
    """An experiment's fields, spelt as in the published tables."""
    mixed = experiment.gamma is not None
    return vars(experiment) | {
        "variant": ", ".join(f"{name}={value}" for name, value in experiment.variant),
        "gamma": str(experiment.gamma) if mixed else "",
        "source_batch_size": str(experiment.source_batch_size or PAPER_SOURCE_BATCH_SIZE) if mixed else "",
    }


@cache
def _published_cells() -> dict[tuple[Any, ...], dict[str, Any]]:
    return {tuple(cell[name] for name in published.KEY): cell for cell in published.cells().to_dict("records")}


def result_row(experiment: Experiment, workshop: Workshop) -> dict[str, Any]:
    """Measure an experiment, or say why it cannot run."""
    model, (n_way, _, n_query, n_episodes) = workshop.model(experiment), workshop.episode_shape(experiment)
    row = describe(experiment) | {
        "experiment": experiment,
        "n_way": n_way,
        "n_query": n_query,
        "n_episodes": n_episodes,
        "head": "own" if experiment.scheme in ("episodic", "ours") else workshop.parameters.head,
        "image_size": model.image_size,
        "not_run": obstacle(experiment, workshop),
        **dict.fromkeys(["partial", "reduced", "collapsed", "transductive"], False),
        **dict.fromkeys(["published_note", "ablation", "left_out"], ""),
    }
    row |= _as_in_t3s(row, model) if model.is_episodic else _as_in_oh(row, model)
    if row["not_run"]:
        return row

    score, histories = workshop.score(experiment), [workshop.history(stage) for stage in model.lineage]
    shortened = any(
        _is_short(config, history, experiment) for history, (config, *_) in zip(histories, model.stages, strict=True)
    )
    fewer = workshop.parameters.n_episodes < (T3S_EPISODES if model.is_episodic else PAPER_EPISODES)
    small = model.image_size < PAPER_IMAGE_SIZE and experiment.scheme != "ours"  # our recipe has its own sizes
    return row | {
        "score": score,
        "accuracy": score.mean,
        "ci95": score.ci95,
        "epochs": histories[-1]["epochs"] if histories else 0,
        "partial": any(workshop.dataset(name).partial for name in workshop.datasets_of(experiment)),
        "reduced": shortened or fewer or small or n_query < PAPER_QUERIES,
        "collapsed": any(history["collapsed"] for history in histories),
        "left_out": ", ".join(workshop.left_out(experiment)),
    }


def _as_in_oh(row: dict[str, Any], model: Model) -> dict[str, Any]:
    found = {}
    for config, *_ in model.stages:
        if isinstance(config, PretrainConfig) and config.scheme == "msl" and not row["experiment"].source_batch_size:
            found["source_batch_size"] = str(config.source_batch_size or config.batch_size or config.recipe.batch_size)
    cell = _published_cells().get(tuple((row | found)[name] for name in published.KEY))
    if cell and PAPER_PROTOCOL.items() <= row.items():
        found |= {"published": cell["accuracy"], "published_ci95": cell["ci95"], "published_note": cell["note"]}
    return found


def _as_in_t3s(row: dict[str, Any], model: Model) -> dict[str, Any]:
    options = model.episodic_stage.options
    found = {"augmentation": options.augmentation, "transductive": options.transductive}
    found["ablation"] = ablation(row["experiment"], options)
    if (row["source"], row["n_way"]) == (T3S_SOURCE, PAPER_PROTOCOL["n_way"]):
        found["published"] = published.t3s_cell(row["method"], found["ablation"], row["target"], row["n_shot"])
    return found


def ablation(experiment: Experiment, options: Options) -> str:
    """The model's row in T3S's Table 3, such as "CP + Lm"; or its variant, if that changes anything else."""
    if dict(experiment.variant).keys() - {"permute", "metric_loss", "consistency"}:
        return describe(experiment)["variant"]
    parts = {"CP": options.permute, "Lm": options.metric_loss, "Lt": getattr(options, "consistency", None)}
    name = " + ".join(part for part, used in parts.items() if used)
    return f"{name} (gaussian)" if parts["Lt"] == "gaussian" else name


def _is_short(config: PretrainConfig | EpisodicStage, history: dict[str, Any], experiment: Experiment) -> bool:
    if isinstance(config, EpisodicStage):
        return history["episodes"] < type(config.options)().episodes
    full = TRUNK_EPOCHS if experiment.scheme == "episodic" else config.recipe.epochs
    return history["epochs"] < PAPER_EPOCHS.get((config.scheme, experiment.source), full)


def obstacle(experiment: Experiment, workshop: Workshop) -> str:
    """Why the experiment cannot run, or "" if it can."""
    if absent := workshop.absent(workshop.datasets_of(experiment)):
        return f"Needs a complete copy of {' and '.join(absent)}."
    try:
        workshop.left_out(experiment)
        for config, *parts in workshop.model(experiment).stages:
            _check_stage(config, [part for part in parts if part], workshop)
    except InputError as error:
        return str(error)
    return ""


def _check_stage(config: PretrainConfig | EpisodicStage, parts: list[Part], workshop: Workshop) -> None:
    if isinstance(config, EpisodicStage):
        return check_classes(config.options, *map(workshop.images, parts))
    for part in parts:
        if len(images := workshop.images(part)) < config.fewest_images:
            share = f" at an unlabelled ratio of {part.split[0]}" if part.split else ""
            fix = f"Add images: training needs {config.fewest_images}."
            raise InputError(f"{images.name} has {len(images)} images to train on{share}. {fix}")


def as_text(value: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with store.atomic(path) as scratch:
        frame.rename(columns=as_text).map(as_text).to_csv(scratch, index=False, lineterminator="\n")


def replace_rows(path: Path, notebook: str, results: pd.DataFrame) -> None:
    """Put a notebook's measured rows into `results.csv`, and leave the other notebooks' rows as they are."""
    own = results.loc[results["not_run"] == "", CSV_COLUMNS].round({"accuracy": 3, "ci95": 3, "epochs": 2})
    cache_root().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_root() / "results.lock"):
        if path.exists():
            earlier = pd.read_csv(path, dtype=str, keep_default_na=False)
            if "notebook" not in earlier:
                raise InputError(f"{path.name} has lost its 'notebook' column. Move it aside and run again.")
            own = pd.concat([earlier[earlier["notebook"] != notebook], own.astype(object)])
        write_csv(own.sort_values("notebook", kind="stable"), path)
