import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from PIL import ExifTags, Image

import cdfsl_lib as cd
from cdfsl_lib import extraction
from cdfsl_lib.classifier import inputs
from cdfsl_lib.classifier.model import EstimateWarning
from cdfsl_lib.classifier.screening import DuplicateWarning
from cdfsl_lib.data import decode


@pytest.fixture
def new(folder):
    return folder("new", (3, 3, 3), first_seed=100)


def truth(predictions):
    return [path.replace("\\", "/").split("/")[-2] for path in predictions["path"]]


def test_it_classifies_with_unequal_classes(small, folder, new):
    classifier = small().fit(folder(sizes=(12, 1, 3)), unlabeled=folder("pile", (15, 15, 15), 200))
    predictions, probabilities = classifier.predict(new), classifier.predict_proba(new)
    assert predictions["label"].tolist() == truth(predictions)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities.max(axis=1), predictions["confidence"])
    assert classifier.trust_ > 0 and classifier.estimate_.untested_classes == 1


def test_a_prediction_does_not_depend_on_the_other_images(small, folder, new):
    classifier = small().fit(folder(), unlabeled=folder("pile", (15, 15, 15), 200))
    last = classifier.predict(new).iloc[-1]
    np.testing.assert_allclose(classifier.predict(last["path"])["confidence"], last["confidence"], rtol=1e-5)


def test_a_saved_classifier_works_in_a_new_process_without_its_folders(small, folder, new, tmp_path, empty_cache):
    classifier = small().fit(labelled := folder(), unlabeled=(pile := folder("pile", (15, 15, 15), 200)))
    expected = classifier.predict(new)
    classifier.save(tmp_path / "mine.safetensors")
    for gone in (labelled, pile, empty_cache):
        shutil.rmtree(gone)
    script = (
        "import sys, json, cdfsl_lib as cd;"
        "print(json.dumps(cd.FewShotClassifier.load(sys.argv[1]).predict(sys.argv[2]).to_dict('list')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "mine.safetensors", new])
    assert json.loads(printed) == expected.to_dict("list")


def test_a_messy_folder_gives_what_a_clean_one_does(small, folder, new, tmp_path):
    clean, messy = folder(), folder("messy")
    for clutter in [
        "__MACOSX/007/0.png",
        "007/._0.png",
        ".DS_Store",
        "NA/Thumbs.db",
        ".ipynb_checkpoints/a.png",
        "a.pdf",
    ]:
        (messy / clutter).parent.mkdir(parents=True, exist_ok=True)
        (messy / clutter).write_text("not an image")

    def resave(old, name, change=lambda image: image, **options):
        (messy / name).parent.mkdir(exist_ok=True)
        change(Image.open(messy / old)).save(messy / name, **options)
        (messy / old).unlink()

    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    resave("007/0.png", "007/0 фото.TIFF", lambda image: image.convert("CMYK"))
    resave("007/1.png", "007/1 trip/1.BMP")
    resave("007/2.png", "007/2.webp", lossless=True)
    resave("007/3.png", "007/3 turned.png", lambda image: image.transpose(Image.Transpose.ROTATE_90), exif=exif)
    resave("NA/0.png", "NA/0 alpha.PNG", lambda image: image.convert("RGBA"))
    (messy / "NA/1.png").unlink()
    (messy / "NA/1.png").symlink_to(clean / "NA/1.png")
    (messy / "猫 =1+1").rename(tmp_path / "elsewhere")
    (messy / "猫 =1+1").symlink_to(tmp_path / "elsewhere")
    pd.testing.assert_frame_equal(small().fit(messy).predict(new), small().fit(clean).predict(new))


def test_lossy_formats_and_colour_modes_are_classified_alike(small, folder, picture, tmp_path):
    classifier, image = small().fit(folder()), picture("NA", 50)
    grey = image.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    forms = {"a.JPG": image, "b.heic": image, "c.png": image.convert("P"), "d.png": grey, "e.tif": deep}
    for name, form in forms.items():
        form.save(tmp_path / name)
    predictions = classifier.predict([tmp_path / name for name in forms])
    assert predictions["label"][:3].tolist() == ["NA"] * 3
    assert predictions["confidence"][3] == pytest.approx(predictions["confidence"][4], rel=1e-5)


@pytest.mark.parametrize("form", ["semicolons", "xlsx", "frame", "lists", "beside"])
def test_a_table_gives_what_class_folders_do(form, small, folder, new):
    files = sorted((root := folder()).rglob("*.png"))
    rows = [("path", "label"), *((f"{file.parent.name}\\{file.name}", file.parent.name) for file in files)]
    arguments = [root / "labels.csv"]
    arguments[0].write_text("\r\n;\r\n".join(map(";".join, rows)), encoding="utf-8-sig")
    if form == "xlsx":
        book, arguments = Workbook(), [root / "labels.xlsx"]
        for row in rows:
            book.active.append(row)
        book.save(arguments[0])
    elif form == "frame":
        arguments = [pd.DataFrame({"path": files, "label": [file.parent.name for file in files]})]
    elif form == "lists":
        arguments = [files, [file.parent.name for file in files]]
    elif form == "beside":
        arguments = [root, arguments[0].rename(root.parent / "labels.csv")]
    classifier = small().fit(*arguments)
    assert classifier.classes_.tolist() == ["007", "NA", "猫 =1+1"]
    pd.testing.assert_frame_equal(classifier.predict(new), small().fit(root).predict(new), rtol=1e-4)


def test_a_table_may_lie_beside_the_folder_that_it_names(small, folder, tmp_path):
    rows = [f"../pets/{file.parent.name}/{file.name},{file.parent.name}" for file in folder().rglob("*.png")]
    (tmp_path / "notes").mkdir()
    (table := tmp_path / "notes/labels.csv").write_text("\n".join(["path,label", *rows]), "utf-8")
    assert len(small().fit(table).labelled_) == 12
    (tmp_path / "pets/NA/0.png").unlink()
    with pytest.raises(cd.InputError, match=r"NA/0.png is missing.*remove their rows"):
        small().fit(table)


def test_whole_numbers_stay_numbers(small, folder, tmp_path):
    files, labels = sorted(folder().rglob("*.png")), [10] * 4 + [2.0] * 4 + [-1] * 4
    small().fit(files, labels).save(tmp_path / "numbers")
    classifier = cd.FewShotClassifier.load(tmp_path / "numbers")
    assert classifier.classes_.tolist() == [-1, 2, 10] and classifier.predict(files)["label"].tolist() == labels


def test_a_pool_may_hold_the_labelled_folder_and_an_empty_one_is_reported(small, folder, tmp_path):
    labelled = folder("all/labelled")
    assert not small().fit(labelled, unlabeled=tmp_path / "all").screening_.copies
    (tmp_path / "scans").mkdir()
    with pytest.warns(UserWarning, match="scans holds no images"):
        small().fit(labelled, unlabeled=tmp_path / "scans")


def test_train_and_test_are_not_two_classes(small, folder, tmp_path):
    folder("split/train"), folder("split/test")
    with pytest.raises(cd.InputError, match=r"splits.*train"):
        small().fit(tmp_path / "split")


def test_bad_files_are_listed_together_before_any_work(small, folder, monkeypatch):
    labelled, pile = folder(), folder("pile", first_seed=200)
    (labelled / "007/empty.jpg").touch()
    (pile / "cut.png").write_bytes((pile / "NA/0.png").read_bytes()[:200])
    Image.new("1", (100, 100)).save(pile / "huge.png")
    monkeypatch.setattr(decode, "MAX_PIXELS", 5000)
    monkeypatch.setattr(extraction, "compute_layers", None)
    with pytest.raises(cd.InputError, match=r"(?s)empty.jpg is empty.*cut.png cannot.*huge.png has more than"):
        small().fit(labelled, unlabeled=pile)


def test_copies_are_reported_and_never_tested_against_each_other(small, folder):
    labelled = folder(sizes=(1, 1))
    for file in list(labelled.rglob("*.png")):
        Image.open(file).save(file.with_name("copy.bmp"))
    with pytest.warns(DuplicateWarning, match="copy.bmp"), pytest.warns(EstimateWarning, match="cannot be estimated"):
        assert small().fit(labelled).estimate_.accuracy is None


def test_a_copy_under_another_label_is_left_out(small, folder):
    shutil.copy((labelled := folder()) / "007/0.png", labelled / "NA/misfiled.png")
    with pytest.warns(DuplicateWarning, match="different labels.*misfiled"):
        assert len(small().fit(labelled).labelled_) == 11


def test_it_says_when_it_is_near_chance(small, folder):
    files = sorted(folder(sizes=(40,)).rglob("*.png"))
    with pytest.warns(EstimateWarning, match="near chance"):
        small().fit(files, ["a", "b"] * 20)


@pytest.mark.parametrize("change", ["edit", "add", "remove"])
def test_a_changed_folder_is_not_served_from_the_cache(change, small, folder, new, picture, tmp_path, monkeypatch):
    before = small().fit(labelled := folder()).predict_proba(new)
    if change == "remove":
        (labelled / "NA/0.png").unlink()
    else:
        picture("NA", 77).save(labelled / ("NA/0.png" if change == "edit" else "NA/9.png"))
    after = small().fit(labelled).predict_proba(new)
    monkeypatch.setenv("CDFSL_CACHE", str(tmp_path / "fresh"))
    assert not np.array_equal(before, after) and np.array_equal(after, small().fit(labelled).predict_proba(new))


def test_mistakes_are_explained(small, folder, tmp_path, monkeypatch):
    files = sorted((labelled := folder()).rglob("*.png"))
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(inputs, "MAX_UNLABELED", 5)
    for call, cause in [
        (lambda: small().predict(labelled), "not been fitted"),
        (lambda: small().fit(tmp_path / "nowhere"), "does not exist"),
        (lambda: small().fit(files, ["a"]), "12 files and 1 labels"),
        (lambda: small().fit(files, ["a"] * 12), "two classes"),
        (lambda: small().fit(labelled, unlabeled=labelled), "Use a sample of 5"),
        (lambda: small().fit(labelled).predict(tmp_path / "empty"), "no images"),
        (lambda: small().fit(labelled).predict(np.zeros((2, 8, 8, 3))), "given as files"),
        (lambda: cd.FewShotClassifier.load(files[0]), "not a safetensors file"),
        (lambda: cd.FewShotClassifier(extractors=["dinov3"]), "dinov2"),
    ]:
        with pytest.raises(cd.InputError, match=cause):
            call()
