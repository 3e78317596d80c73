"""What the study measures about datasets themselves: their counts, similarity, difficulty and t-SNE maps."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.data.decode import decode
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.load import split_fingerprint
from cdfsl_lib.metrics import earth_movers_distance, few_shot_difficulty, similarity_at
from cdfsl_lib.study import published
from cdfsl_lib.study.display import Table
from cdfsl_lib.study.experiments import SOURCE_EXTRACTOR, Experiment, Model
from cdfsl_lib.study.names import backbone_title, dataset_title, model_titles
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import over_seeds

TSNE_CLASSES, TSNE_IMAGES = 10, 400


def dataset_table(study: Study, names: Sequence[str]) -> Table:
    """Oh's Table 4 beside the copies on this machine, with the check of each split."""
    rows = {}
    for name in dict.fromkeys(names):
        entry, row = CATALOG.get(name), {"Here": "missing"}
        if study.workshop.has(name):
            images = study.workshop.dataset(name)
            row = {"Here": f"{len(images):,} in {len(images.classes)} classes" + ", partial" * images.partial}
            row["First image"] = "{1} × {0} px".format(*decode(images.root / images.files[0])[1])
        if entry and entry.n_images:
            row["Published"] = f"{entry.n_images:,} in {entry.n_classes} classes"
        if entry and entry.fingerprint:
            ours = split_fingerprint(name)
            verdict = "matches" if ours == entry.fingerprint else f"differs from {entry.fingerprint}"
            row["20/80 split"] = f"{ours} {verdict}" if ours else "needs the complete list"
        if entry and entry.stands_in_for:
            row["Stands in for"] = dataset_title(entry.stands_in_for)
        rows[dataset_title(name)] = row | {"Credit": entry.credit if entry else ""}
    cells = pd.DataFrame(list(rows.values()), index=list(rows))
    cells = cells.filter(["Here", "Published", "First image", "20/80 split", "Stands in for", "Credit"])
    return Table(cells, "Images in each dataset", list(study.workshop.missing.values()))


def _thinned(images: ImageSet, most: int | None) -> ImageSet:
    """Evenly spaced within the classes, so that their shares, which are the weights of Eq. 4, stay as they are."""
    if most is None or len(images) <= most:
        return images
    by_class = np.argsort(np.asarray(images.labels), kind="stable")
    return images.subset(np.sort(by_class[np.linspace(0, len(images) - 1, most).astype(int)]))


def measure_similarity(study: Study, sources: dict[str, str], targets: Sequence[str]) -> pd.DataFrame:
    """Eq. 4 for each extractor, source and target that is on this machine."""
    parameters, workshop = study.parameters, study.workshop

    def distance(model: Model, source: ImageSet, target: ImageSet) -> dict[str, Any]:
        features = [workshop.features(model, images) for images in (source, target)]
        return {"emd": earth_movers_distance(features[0], source.labels, features[1], target.labels)}

    names = study.available([*sources, *targets])
    thinned = {name: _thinned(workshop.dataset(name), parameters.similarity_images) for name in names}
    rows = []
    for extractor, source, target in product(parameters.extractors, study.available(sources), study.available(targets)):
        model = Model(extractor, True, 0, parameters.public_image_size)
        if extractor == SOURCE_EXTRACTOR:
            model = workshop.model(Experiment("sl", target, sources[source], 1, source).normalised())
        sets = [thinned[source], thinned[target]]
        emd = workshop.summary(partial(distance, model, *sets), model, "emd", [each.identity for each in sets])["emd"]
        rows.append((extractor, source, target, emd, similarity_at(emd), any(each.partial for each in sets)))
    return pd.DataFrame(rows, columns=["extractor", "source", "target", "emd", "similarity", "partial"])


def measure_difficulty(results: pd.DataFrame) -> pd.DataFrame:
    """Eq. 5 from the accuracies of the scheme "target_sl", on the first split that was run."""
    cells = over_seeds(results[results["not_run"] == ""]).drop_duplicates(["backbone", "target", "n_shot"])
    difficulty = few_shot_difficulty(cells["accuracy"].to_numpy(float))
    return cells[["backbone", "target", "n_shot", "partial"]].assign(difficulty=difficulty)


def _ranked_table(ours: pd.DataFrame, theirs: pd.DataFrame, value: str, caption: str, notes: list[str]) -> Table:
    """Each `row` of this run and of the paper, with ranks. A stand-in shares a column with its original."""
    originals = {name: getattr(CATALOG.get(name), "stands_in_for", None) for name in ours["target"]}
    shared = {old: f"{dataset_title(new)} / {dataset_title(old)}" for new, old in originals.items() if old}
    ours = ours.assign(evidence="This run", column=[originals[name] or name for name in ours["target"]])
    theirs = theirs.assign(evidence="Published", column=theirs["target"], partial=False)
    cells = pd.concat([ours, theirs[theirs["column"].isin(ours["column"]) | ours.empty]], ignore_index=True)
    ranks = cells.groupby(["evidence", "row"])[value].rank(ascending=False, method="first")
    cells["rank"] = cells["rank"].fillna(ranks).astype(int)
    cells["text"] = [f"{row[value]:.3f} ({row['rank']}){'†' * row['partial']}" for row in cells.to_dict("records")]
    wide = cells.pivot_table("text", ["evidence", "row"], "column", aggfunc="first", sort=False)
    wide = wide.rename(columns=lambda name: shared.get(name) or dataset_title(name))
    notes = notes + ["† Uses a partial copy of a dataset."] * bool(cells["partial"].any())
    notes += ["In a column with two names, this run uses the first as a stand-in for the second."] * bool(shared)
    data = cells.drop(columns=["row", "column", "text"]).round(4)
    return Table(wide.rename_axis(index=[None, None], columns=None), caption, notes, data)


def similarity_table(measured: pd.DataFrame, study: Study) -> Table:
    theirs, parameters = published.similarities().drop_duplicates(["extractor", "source", "target"]), study.parameters
    related = theirs["source"].isin(parameters.sources) | theirs["extractor"].isin(parameters.extractors)

    def named(frame: pd.DataFrame) -> pd.DataFrame:
        pairs = zip(frame["extractor"].replace(SOURCE_EXTRACTOR, "its SL backbone"), frame["source"], strict=True)
        return frame.assign(row=[f"to {dataset_title(source)}, by {backbone_title(name)}" for name, source in pairs])

    notes = ["Rank 1 is the most similar. Values from different extractors are on different scales: compare ranks."]
    if parameters.similarity_images:
        notes.append(f"Reduced: at most {parameters.similarity_images:,} images of each set.")
    return _ranked_table(named(measured), named(theirs[related]), "similarity", "Domain similarity (Eq. 4)", notes)


def difficulty_table(measured: pd.DataFrame, study: Study) -> Table:
    def named(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(row=[f"{backbone_title(row.backbone)}, {row.n_shot}-shot" for row in frame.itertuples()])

    theirs, parameters = published.difficulties(), study.parameters
    theirs = theirs[
        theirs["backbone"].isin(parameters.sources.values()) & theirs["n_shot"].isin(parameters.difficulty_shots)
    ]
    notes = ["Rank 1 is the hardest. Shorter training makes every set look harder: compare ranks."]
    return _ranked_table(named(measured), named(theirs), "difficulty", "Few-shot difficulty (Eq. 5)", notes)


def one_per_model(results: pd.DataFrame) -> dict[str, Experiment]:
    runs = results[results["not_run"] == ""]
    titles = zip(model_titles(runs), runs["target"].map(dataset_title), runs["experiment"], strict=True)
    chosen: dict[str, Experiment] = {}
    for model, target, experiment in titles:
        chosen.setdefault(f"{model}\n{target}" if runs["target"].nunique() > 1 else model, experiment)
    return chosen


def histories(study: Study, results: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """The loss and feature spread in the last stage of each model in `results`."""
    models = {title: study.workshop.model(experiment) for title, experiment in one_per_model(results).items()}
    return {title: study.workshop.history(model) for title, model in models.items() if model.stages}


def tsne_points(features: Tensor, labels: NDArray[Any]) -> dict[str, Any]:
    from sklearn.manifold import TSNE  # slow to import, and a cached study never needs it

    tsne = TSNE(perplexity=min(30, len(features) / 4), max_iter=500, random_state=0)
    x, y = tsne.fit_transform(features.numpy()).T.tolist()
    return {"x": x, "y": y, "label": list(map(str, labels.tolist()))}


def tsne_maps(study: Study, results: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """For each model and target in `results`, a 2-D map of a sample of the labelled images' features."""
    workshop = study.workshop

    def compute(model: Model, images: ImageSet) -> dict[str, Any]:
        random = np.random.default_rng(0)
        classes = random.permutation(len(images.classes))[:TSNE_CLASSES]
        chosen = random.permutation(np.flatnonzero(np.isin(images.labels, classes)))[:TSNE_IMAGES]
        return tsne_points(workshop.features(model, images)[chosen], images.labels[chosen])

    maps = {}
    for title, experiment in one_per_model(results).items():
        model, images = workshop.model(experiment), workshop.labeled(experiment)
        maps[title] = workshop.summary(partial(compute, model, images), model, "t-SNE", images.identity)
    return maps
