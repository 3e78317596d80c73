"""`FewShotClassifier`: our recipe, in scikit-learn's manner."""

import tempfile
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from cdfsl_lib import store
from cdfsl_lib.classifier.estimate import Estimate, confidence_scale, fit_head, held_out_scores
from cdfsl_lib.classifier.inputs import Images, read_images, read_labelled, read_pool, require_images
from cdfsl_lib.classifier.screening import screen
from cdfsl_lib.data.pixels import Pixels
from cdfsl_lib.errors import InputError
from cdfsl_lib.extraction import extract
from cdfsl_lib.hardware import choose_hardware
from cdfsl_lib.models.ours.adaptation import ROWS_AT_ONCE, Adaptation
from cdfsl_lib.models.ours.recipe import Recipe

if TYPE_CHECKING:
    import pandas as pd


class EstimateWarning(UserWarning):
    """The classifier's accuracy cannot be estimated, or may be no better than guessing."""


class FewShotClassifier:
    """After `fit` or `load`, `classes_` has the class names, `estimate_` the expected accuracy, and `trust_` how
    far the classifier relies on the unlabelled images, from 0 to 1.

    After `fit` only: `labelled_`, the images used, with their `held_out_` probabilities, and `screening_`.
    """

    def __init__(self, *, device: str = "auto", precision: str = "auto", **recipe: Any) -> None:
        """`recipe` takes the fields of `Recipe`, such as extractors=["resnet18"] for a smaller, weaker model."""
        self.recipe, self._hardware = Recipe(**recipe), choose_hardware(device, precision)

    def __repr__(self) -> str:
        if not hasattr(self, "classes_"):
            return "FewShotClassifier(not fitted)"
        return f"FewShotClassifier({len(self.classes_)} classes). {self.estimate_}"

    def fit(
        self,
        labelled: Any,
        labels: Any = None,
        *,
        unlabeled: Images | None = None,
        label_column: str | None = None,
        path_column: str | None = None,
    ) -> Self:
        """`labelled` is a folder of class folders or a table of paths and labels.

        It can also be a folder with a table as `labels`, or a list of files with a list as `labels`.
        """
        images, pool = read_labelled(labelled, labels, label_column, path_column), read_pool(unlabeled)
        screening = screen(images, pool, self.recipe.decoded_side)
        adaptation = Adaptation.fit(self.recipe, extract(self.recipe, pool, self._hardware)[screening.pool])
        features = adaptation(extract(self.recipe, images, self._hardware)[screening.labelled])
        present, indices = torch.tensor(images.labels[screening.labelled].tolist()).unique(return_inverse=True)

        scores = held_out_scores(adaptation.head, features, indices)
        scale, (weight, bias) = confidence_scale(scores, indices), fit_head(adaptation.head, features, indices)
        self._adaptation, self._weight, self._bias = adaptation, scale * weight, scale * bias
        self.classes_ = np.array([images.classes[label] for label in present], dtype=object)
        self.estimate_, self.held_out_ = Estimate.from_scores(scores, indices), (scale * scores).softmax(dim=1).numpy()
        self.labelled_, self.screening_ = images.subset(screening.labelled), screening
        self.trust_ = float(adaptation.trust(features[None], torch.eye(len(present))[indices]))
        if self.estimate_.accuracy is None or self.estimate_.near_chance:
            warnings.warn(str(self.estimate_), EstimateWarning, stacklevel=2)
        return self

    def predict_proba(self, images: Images) -> NDArray[np.float64]:
        """(images, classes), in the order of `predict`'s rows and of `classes_`."""
        self._require_fitted()
        with tempfile.TemporaryDirectory() as scratch:  # images to predict come once, and would only fill the cache
            pixels = Pixels(require_images(read_images(images)), self.recipe.decoded_side, Path(scratch))
            features = extract(self.recipe, pixels, self._hardware)
        logits = [self._adaptation(rows) @ self._weight + self._bias for rows in features.split(ROWS_AT_ONCE)]
        return torch.cat(logits).double().softmax(dim=1).numpy()

    def predict(self, images: Images) -> "pd.DataFrame":
        """For a folder, a file or a list of files: each image's `path`, `label` and `confidence`."""
        import pandas as pd  # slow to import

        self._require_fitted()
        found = read_images(images)
        probabilities = self.predict_proba(found)
        labels, confidences = self.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        return pd.DataFrame({"path": list(map(str, found.paths)), "label": labels, "confidence": confidences})

    def save(self, path: str | Path) -> None:
        """Everything but the public backbones, which the file names."""
        self._require_fitted()
        tensors = {"weight": self._weight, "bias": self._bias} | self._adaptation.state
        values = {
            "recipe": self.recipe.replace(extractors=self.recipe.networks).model_dump(mode="json"),
            "classes": self.classes_.tolist(),
            "estimate": asdict(self.estimate_),
            "trust": self.trust_,
        }
        store.write(Path(path).expanduser(), "classifiers", store.Record(tensors, values))

    @classmethod
    def load(cls, path: str | Path, *, device: str = "auto", precision: str = "auto") -> Self:
        record = store.read(Path(path).expanduser(), "classifiers")
        self = cls(device=device, precision=precision, **record.values["recipe"])
        self._weight, self._bias = record.tensors.pop("weight"), record.tensors.pop("bias")
        self._adaptation, self.trust_ = Adaptation(self.recipe, record.tensors), record.values["trust"]
        self.classes_ = np.array(record.values["classes"], object)
        self.estimate_ = Estimate(**record.values["estimate"])
        return self

    def _require_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise InputError("This classifier has not been fitted. Call fit, or FewShotClassifier.load.")
