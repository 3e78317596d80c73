"""How datasets, backbones and models are named in tables and figures."""

from pathlib import Path
from typing import Any

import pandas as pd

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.models.episodic.files import method_class
from cdfsl_lib.models.ours.recipe import Recipe
from cdfsl_lib.study.experiments import PUBLIC_SOURCE, SCHEME_TITLES

METHOD_TITLES = {
    "simclr": "SimCLR",
    "moco": "MoCo",
    "byol": "BYOL",
    "simsiam": "SimSiam",
    "startup": "STARTUP",
    "dynamic_distillation": "Dynamic Distillation",
}
FULL_T3S = "CP + Lm + Lt"
RECIPE_STEPS = {
    "middle_layers": "middle layers",
    "whiten": "unlabelled images",
    "choose_layers": "choice of layers",
    "diffuse": "diffusion",
}
# Settings that a model's name mentions only where the rows differ in them.
OPTION_FORMATS = {
    "augmentation": "{}",
    "gamma": "γ {}",
    "source_batch_size": "source batch {}",
    "schedule": "{}",
    "unlabeled_ratio": "{:.0%} unlabelled",
    "split_seed": "split {}",
}


def dataset_title(name: str) -> str:
    """A user's folder goes by the last two parts of its path, since many are just called "train" or "images"."""
    folder, separator, criterion = name.rpartition(": ")
    if separator:
        return f"{dataset_title(folder)}: {criterion}"
    return CATALOG[name].title if name in CATALOG else "/".join(Path(name).parts[-2:])


def backbone_title(name: str) -> str:
    return name.replace("resnet", "ResNet").replace("_half", " at half width") if name.startswith("resnet") else name


def setup_title(source: str, backbone: str) -> str:
    return f"{dataset_title(source)} {backbone_title(backbone)}".strip()


def episodic_title(method: str, ablation: str = "") -> str:
    """T3S without its self-supervision is the paper's HAE."""
    title = method_class(method).title or method
    if method == "t3s" and "=" not in ablation and "(" not in ablation:
        return title if ablation == FULL_T3S else " + ".join(filter(None, ["HAE", ablation]))
    return (", " if "=" in ablation or "(" in ablation else " + ").join(filter(None, [title, ablation]))


def recipe_title(recipe: Recipe) -> str:
    parts = ["Ours"] + [f"no {step}" for name, step in RECIPE_STEPS.items() if not getattr(recipe, name)]
    if recipe.extractors != Recipe().extractors:
        parts.insert(1, " and ".join(each.title for each in recipe.networks) + " alone")
    return ", ".join(parts)


def model_titles(results: pd.DataFrame) -> pd.Series:
    """A name for each row's model, as short as tells the rows apart."""
    public = (results["scheme"] == "sl") & (results["source"] == PUBLIC_SOURCE)
    untrained = public | results["scheme"].isin(["untrained", "ours"])
    varying = [name for name in OPTION_FORMATS if len(set(results.loc[~untrained, name]) - {""}) > 1]
    several_setups = len(set(results["source"]) - {""}) > 1 or results["backbone"].nunique() > 1

    def title(row: Any, fixed: bool) -> str:
        if row["scheme"] == "episodic":
            return episodic_title(row["method"], row["ablation"]) + "*" * row["transductive"]
        if row["scheme"] == "ours":
            return recipe_title(row["experiment"].recipe)
        parts = [SCHEME_TITLES[row["scheme"]], METHOD_TITLES.get(row["method"], row["method"])]
        if several_setups or row["scheme"] == "sl":
            parts.append(setup_title(row["source"], row["backbone"] if several_setups else ""))
        if not fixed:
            parts += [OPTION_FORMATS[name].format(row[name]) for name in varying if row[name] != ""]
        return ", ".join(filter(None, parts))

    rows = results.to_dict("records")
    return pd.Series([title(*pair) for pair in zip(rows, untrained, strict=True)], results.index, dtype=object)
