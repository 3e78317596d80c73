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
# # Start here: can a network learn a new class from five pictures?
#
# In **few-shot classification** a model meets classes that it has never seen, with a handful of labelled pictures
# of each. It is **cross-domain** when those pictures look nothing like the ones that it was trained on.
# This notebook builds the whole experiment from six calls. It takes under a minute.
#
# > files → pixels → backbone → features → episodes → head → accuracy

# %% tags=["parameters"]
target = "demo_digits"  # a name from the catalog, or a folder of class folders
n_way = 5  # classes in an episode
n_shot = 5  # labelled images of each
n_query = 15  # images of each to classify
n_episodes = 200
image_size = 24
epochs = 8  # of self-supervised training
partial = False  # accept an incomplete copy of the dataset
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
import pandas as pd

import cdfsl_lib as cd
from cdfsl_lib.study import pictures, plots
from cdfsl_lib.study.display import Table, Text
from cdfsl_lib.study.session import Study

study = Study("00_start_here", globals())  # checks the parameters
study.requires(target, n_shot, "one short training run")

# %% [markdown]
# ## The data
#
# We set a fifth of the images aside and forget their labels: unlabelled pictures are cheap, and a model may study
# them in advance. All testing happens on the other four fifths.

# %%
unlabeled, labeled = cd.load_dataset(target, partial=partial).split()
unlabeled, labeled

# %% [markdown]
# ## An episode
#
# An **episode** is one small exam. It picks `n_way` classes, shows `n_shot` labelled images of each (the
# **support**), and asks for the classes of other images (the **queries**). No image is on both sides.

# %%
episodes = cd.sample_episodes(labeled.labels, n_way, n_shot, n_query, n_episodes, seed=0)
study.save(pictures.episode_figure(labeled, episodes, "The first episode"), "episode")

# %% [markdown]
# ## A first result
#
# A **backbone** turns each image into a vector of **features**. It stays frozen during the exam: only a linear
# **head** learns from the support. We begin with a backbone that has random weights, to see how much comes free.

# %%
untrained = cd.load_backbone("resnet10")
before = cd.evaluate(cd.embed(untrained, labeled, image_size), episodes)
before

# %% [markdown]
# Now the backbone studies the unlabelled images. **SimCLR** makes two distorted views of each image and learns
# features by which the two can find each other in a crowd.

# %%
study.save(pictures.views_figure(unlabeled, ["strong"], "One image, and nine views of it"), "views")

# %%
trained = cd.pretrain(
    "ssl", backbone=untrained, target=unlabeled, epochs=epochs, image_size=image_size, learning_rate=0.01
)
features = cd.embed(trained, labeled, image_size)
after = cd.evaluate(features, episodes)
after

# %% [markdown]
# ## How to read an interval
#
# Some episodes draw classes that look alike, so accuracy varies a great deal from one to the next. The number after
# ± is the 95% interval of the *mean* of $n$ episodes with standard deviation $s$:
#
# $$\pm\, 1.96 \, s / \sqrt{n}$$

# %%
scores = {"Untrained": before, "SimCLR": after}
study.save(plots.episodes_figure(scores, 100 / n_way, "Accuracy, episode by episode"), "episodes")

# %% [markdown]
# Both backbones sat the same exams, so we can subtract their marks episode by episode. This **paired difference**
# is the right way to compare two methods, because the luck of the draw is the same on both sides.

# %%
difference = cd.paired_difference(after, before)
clear = abs(difference.mean) > difference.ci95
Text(
    f"SimCLR changes accuracy by {difference.mean:+.2f} ± {difference.ci95:.2f} points.",
    "That is more than the draw of episodes can explain." if clear else "The draw of episodes could explain that.",
)

# %% [markdown]
# ## The head matters too
#
# The papers train a linear layer by SGD. Three other heads read the same features.

# %%
heads = ["linear", "prototype", "ridge", "logistic"]
accuracies = {"Accuracy (%)": [str(cd.evaluate(features, episodes, each)) for each in heads]}
study.save(Table(pd.DataFrame(accuracies, index=heads), "Four heads on the SimCLR features"), "heads")

# %% [markdown]
# ## What we learned
#
# Few-shot accuracy is a mean over many small exams, and needs its interval, the chance level and an untrained
# baseline beside it. The interval covers the draw of episodes only: training again with another seed can move the
# result by more. And after so short a run, much of the gain is only batch normalisation having learned the statistics
# of the images. Notebook `02` asks which kind of pre-training gives the best features.
#
# **Try it.** Change a parameter at the top and run all cells.
#
# 1. Set `n_shot = 1`. How much of the accuracy was owed to the other four pictures?
# 2. Set `n_episodes = 800`. By what factor does the interval shrink?
# 3. Set `target = "demo_textures"`. Does SimCLR help more there, or less?
