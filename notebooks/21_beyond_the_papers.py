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
# # Can we beat the paper without training a network?
#
# Oh et al. reach their best results after 1,000 epochs on a GPU. This notebook scores our own recipe, the one inside
# `FewShotClassifier`, under their protocol: the same unlabelled 20%, the same episodes, and each query on its own.
# It takes under a minute with the `demo` profile and twenty minutes with `laptop`, and downloads 470 MB.
#
# 1. **Look.** Three frozen public backbones each give a last layer, which knows objects, and a middle one, which knows
#    textures.
# 2. **Whiten.** The unlabelled images show which directions vary most. Those are shrunk, so that the others count.
# 3. **Choose layers.** Objects or textures? Whichever makes the unlabelled images fall into tighter clusters.
# 4. **Diffuse.** An image is also described by where random walks from it end, on the graph of nearest neighbours
#    among the unlabelled images. One labelled picture then speaks for its whole cluster.
# 5. **Classify** by ridge regression on the support.
#
# It is one recipe for all domains. Its constants were chosen on the miniImageNet validation classes and on the
# targets' 20% parts, never on the images scored here. `docs/recipe.md` has the details.

# %% tags=["parameters"]
targets = ["demo_scenes"]
recipes = [  # changes to the recipe, each of which takes one ingredient away
    {"diffuse": False},
    {"whiten": False},
]
n_way = 5
n_shots = [1, 5]
n_query = 15
fewer_queries = {}  # for targets whose classes are too small for n_query
n_episodes = 100
public_image_size = 64  # for the paper's probe, which is at 224 px in the other profiles
partial = False  # accept incomplete copies of datasets, and mark their results
remeasure = False  # time this machine again
device = "auto"
precision = "auto"
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
from cdfsl_lib.study import plots
from cdfsl_lib.study.own import beyond
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import accuracy_table

study = Study("21_beyond_the_papers", globals())  # checks the parameters
no_source = {"": ""}
probe = study.grid("sl", {"imagenet": "resnet18"})
like_for_like = study.grid("ours", no_source, variant={"extractors": ["resnet18"]})
ours = study.grid("ours", no_source)
ablations = study.grid("ours", no_source, variant=recipes)
study.requires_weights({network.backbone for each in ours + ablations for network in each.recipe.networks})

# %% [markdown]
# ## Against the paper's probe
#
# DINOv2 is a larger network than the paper's, and learned from far more images. So we also show the recipe on
# **ResNet18 alone**, with the very weights that the paper uses. That is the like-for-like row.

# %%
results = study.measure(probe + like_for_like + ours)
study.save(plots.accuracy_figure(results, "Our recipe and the paper's probe"), "accuracy")

# %% tags=["headline"]
study.save(accuracy_table(results, "Our recipe and the paper's probe"), "accuracy")

# %% tags=["headline"]
leads = beyond.mean_differences(study.measure(like_for_like + ours), study.measure(probe), "The lead over the probe")
study.save(leads, "lead")

# %% [markdown]
# ## Against the paper's best

# %% tags=["headline"]
study.save(beyond.records_table(study.measure(ours)), "records")

# %% [markdown]
# ## What does each ingredient add?

# %%
study.save(accuracy_table(study.measure(ours + ablations), "One ingredient at a time"), "ablation")

# %%
study.save(beyond.mean_differences(study.measure(ablations), study.measure(ours), "Without each"), "ablation_paired")

# %% [markdown]
# ## Accuracy against computing time
#
# The time is for the whole of the first target, from decoded pixels to features that are ready for any episode.
# Each network is timed on a sample and **scaled up**.

# %%
everything = study.measure(probe + like_for_like + ours + ablations)
study.save(beyond.cost_figure(study, everything[everything["target"].isin(targets[:1])], "What it costs"), "cost")

# %% [markdown]
# ## What we learned
#
# The paper spends its unlabelled images on training a network. Much of what they have to teach, which directions
# matter and which images belong together, can be read from frozen features in seconds. How much is owed to that, and
# how much to newer backbones, shows in the row for ResNet18 alone.
#
# One caution: public backbones have seen a great many pictures. DINOv2's training set was gathered to resemble
# ImageNet-22k and several fine-grained benchmarks, so birds and flowers are hardly a new domain for it.

# %%
study.save_results()  # to results.csv
