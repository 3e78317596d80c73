# ---
# jupyter:
#   jupytext:
#     text_representation:
#       extension: .py
#       format_name: percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What should I do with my own images?
#
# From a few labelled pictures to advice, a classifier and predictions. With a thousand unlabelled pictures it takes
# about a minute. The first run downloads 470 MB of public weights.
#
# ```
# ./run_all.sh demo 20 -p labelled my_classes/ -p unlabeled my_pile/ -p predict my_new_images/
# ```
#
# `labelled` is a folder with a sub-folder for each class, or a table of paths and labels. The other two are optional.
# `docs/own-images.md` says what else is accepted.

# %% tags=["parameters"]
labelled = ""  # if empty, a sample of `target`
labels = ""  # a table, if `labelled` is a plain folder of images
label_column = ""  # if the table has several
path_column = ""  # if several name images
unlabeled = ""  # a folder of images of the same kind; other classes among them do no harm
predict = ""  # if empty, the unlabelled images, or else the labelled ones
minutes = 0.2  # for trying the paper's schemes; the classifier itself is always fitted
target = "demo_scenes"
n_shot = 5  # in the sample
partial = False
remeasure = False  # time this machine again
device = "auto"
precision = "auto"
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
from cdfsl_lib.locations import shown
from cdfsl_lib.models.ours.recipe import Recipe
from cdfsl_lib.study.display import Text
from cdfsl_lib.study.own import advice, figures, placement, reading
from cdfsl_lib.study.session import Study

study = Study("20_your_images", globals())  # checks the parameters
images = reading.read_own_images(study)
study.requires_weights(network.backbone for network in Recipe().networks)

# %% [markdown]
# ## A classifier
#
# This is `FewShotClassifier().fit(labelled, unlabeled=...)`, our own recipe, which notebook `21` sets against the
# paper's best. It trains no network. Every file is opened first, and any that cannot be read are listed together.

# %%
classifier = reading.fit(study, images)
study.save(reading.reading_table(images, classifier), "read")

# %% [markdown]
# How good is it? We hold out a fifth of the labelled images at a time, and classify them with the rest. The final
# classifier has all of them, so it tends to be a little better than this.

# %%
study.save(figures.confusion_figure(classifier), "confusion")

# %% tags=["headline"]
classifier.save(path := study.folder / "classifier.safetensors")
Text(
    str(classifier.estimate_),
    f"It gives the unlabelled images a weight of {classifier.trust_:.0%}; few or unrelated ones get little or none.",
    f"Open it again with cdfsl_lib.FewShotClassifier.load({shown(path)!r}).",
)

# %% [markdown]
# ## Predictions
#
# A confidence of 80% should be right about four times in five. It only weighs your classes against each other: a
# picture of something else still gets one of them. The least certain pictures are the best ones to label next.

# %%
predictions = classifier.predict(images.new)
study.save(figures.doubts_figure(images, predictions), "doubts")

# %% tags=["headline"]
reading.save_predictions(study, predictions)

# %% [markdown]
# ## What would the paper advise?
#
# Oh et al. find that self-supervision wins where a target is far from the source, or easy. Their two measures need
# ImageNet's images and days of training, so we use two cheap ones: how near ResNet18 finds your images to its own
# classes, and how well it tells your classes apart. A line through the paper's eight targets carries each to its axis.

# %%
similarity, difficulty = placement.place(classifier.labelled_, study.workshop.hardware)
study.save(figures.map_figure(similarity, difficulty), "map")

# %% [markdown]
# **This is not a measurement on the paper's scale.** It comes from another extractor and a few labels. It can suggest
# which side of the map you are on. It cannot rank you against a neighbouring point, or promise an accuracy.

# %% tags=["headline"]
known = {name: axis for name, axis in [("similarity", similarity), ("difficulty", difficulty)] if axis}
agreement = " and ".join(f"{axis.correlation:+.2f} for {name}" for name, axis in known.items())
Text(
    *advice.advise(study, images, similarity, difficulty).paragraphs,
    f"Over the paper's targets, the cheap measures correlate with its own at {agreement}.",
)

# %% [markdown]
# ## What can be tried in a few minutes?
#
# Trying beats predicting. These are the candidates that fit `minutes`, on the same held-out images as above.

# %% tags=["headline"]
study.save(advice.candidates_table(study, images, classifier), "candidates")

# %% [markdown]
# ## What we learned
#
# You have a classifier, its predictions and an honest idea of its accuracy. The saved classifier is ours even if
# another candidate scores higher: with a few dozen labels the intervals overlap, and the top row is often just the
# luckiest. The surest way to do better, and to narrow the interval, is to label the pictures that it doubts.
