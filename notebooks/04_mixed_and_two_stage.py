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
# # Why choose? Combining SL and SSL
#
# Oh et al. 2022, Section 6 and Appendix L: Tables 3 and 13 to 22.
# After notebook `02` it takes about a minute with the `demo` profile and twenty minutes with `laptop`.

# %% tags=["parameters"]
sources = {"demo_photos": "resnet10_half"}  # each source, with the backbone that goes with it
targets = ["demo_digits", "demo_scenes"]
focus_targets = []  # for the distillation methods; if empty, the first target
methods = ["simclr"]
distillation_methods = ["startup", "dynamic_distillation"]
larger_backbones = {}  # a second backbone for a source, such as {"imagenet": "resnet50"}
many_shots = [20]
n_way = 5
n_shots = [1, 5]
n_query = 15
fewer_queries = {}  # for targets whose classes are too small for n_query
n_episodes = 100
head = "linear"  # or "prototype", "ridge", "logistic"
image_size = 24
public_image_size = 224  # for public ImageNet weights, which need no training
budget = 3000  # images through the backbone for each scheme, so that all get equal compute
epochs = None  # if set, replaces the budget
batch_size = 64
overrides = {  # changes to the paper's recipes, which suit runs a thousand times longer
    "all": {"learning_rate": 0.01, "milestones": [0.8, 0.95]},
    "byol": {"learning_rate": 0.0003},
    "simsiam": {"learning_rate": 0.0003},
}
seeds = [0]  # training seeds; with several, the intervals cover them too
partial = False  # accept incomplete copies of datasets, and mark their results
device = "auto"
precision = "auto"
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
from cdfsl_lib.study import plots
from cdfsl_lib.study.differences import difference_table
from cdfsl_lib.study.evidence import measured_evidence, published_evidence
from cdfsl_lib.study.observations import conclusions, judge, verdict_table
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import accuracy_table

study = Study("04_mixed_and_two_stage", globals())  # checks the parameters
focus = focus_targets or targets[:1]

# %% [markdown]
# ## Both at once, or one after the other (Tables 3 and 13 to 18)
#
# **Mixed-supervised learning (MSL)** trains one backbone on both losses, with $\gamma = 0.875$:
#
# $$\mathcal L_\text{msl} = (1 - \gamma)\, \mathcal L_\text{sl}(\mathcal D_B)
#   + \gamma\, \mathcal L_\text{ssl}(\mathcal D_U) \tag{3}$$
#
# A **two-stage** scheme starts SSL or MSL from the SL backbone, with new projection heads and a fresh schedule.
# In the paper each stage has the full 1,000 epochs, so two stages cost more than one. Under a `budget` they
# get half each, and every row below costs the same.

# %% tags=["plan"]
single, double = ["sl", "ssl", "msl"], ["sl->ssl", "sl->msl"]
one_stage = study.grid(single, method=methods)
two_stages = study.grid(double, method=methods)

# %%
results = study.measure(one_stage + two_stages)
study.save(plots.accuracy_figure(results, "Five ways to pre-train"), "schemes")

# %% tags=["headline"]
study.save(accuracy_table(results, "Five ways to pre-train (Tables 3 and 13 to 18)"), "table3_13_18")

# %% [markdown]
# The paper speaks of **synergy** when MSL beats both of its ingredients: both of its rows here must be positive.

# %%
mixed, pure = results.query("scheme == 'msl'"), results.query("scheme in ['sl', 'ssl']")
study.save(difference_table(mixed, pure, "MSL minus each ingredient"), "synergy")

# %% [markdown]
# ## Does distillation add anything? (SL → MSL⁺)
#
# Two earlier methods are SL → MSL with a teacher, whose guesses $\hat y$ of *source* classes label the target images.
#
# - **STARTUP** (Phoo and Hariharan 2021) fixes the guesses once:
#   $\mathcal L_\text{sl} + \text{KL}(\hat y \,\Vert\, \text{student}) + \mathcal L_\text{SimCLR}$.
# - **Dynamic Distillation** (Islam et al. 2021) lets the teacher follow the student. It sharpens the guess for a
#   weak view and teaches it on a strong one: $\mathcal L_\text{sl} + \lambda\, \ell_\text{ce}(\text{student}, \hat y)$,
#   with $\lambda$ rising from 0 to 1.
#
# Here both start from the same SL backbone as the other two-stage rows, and are scored on the same episodes.

# %% tags=["plan"]
plain = study.grid("sl->msl", method=methods, target=focus)
distilled = study.grid("sl->msl+", method=distillation_methods, target=focus)

# %%
study.save(accuracy_table(study.measure(plain + distilled), "With and without a teacher"), "distillation")

# %%
study.save(difference_table(study.measure(distilled), study.measure(plain), "What the teacher adds"), "teacher")

# %% [markdown]
# ## More shots (Tables 21 and 22)
#
# The paper's sampler repeats images when a class is too small, so that some of its queries are support images.
# That inflates its 50-shot figures for CUB and Cars. Ours leaves small classes out, or does not run.

# %% tags=["plan"]
more_shots = study.grid(single + double, method=methods, n_shot=many_shots)

# %%
study.save(accuracy_table(study.measure(more_shots), "More shots (Tables 21 and 22)"), "table21_22")

# %% [markdown]
# ## A larger backbone (Tables 19 and 20)

# %% tags=["plan"]
larger = study.grid(single + double, larger_backbones, method=methods)

# %%
study.save(accuracy_table(study.measure(larger), "A larger backbone (Tables 19 and 20)"), "table19_20")

# %% [markdown]
# ## Verdicts

# %% tags=["headline"]
verdicts = judge(["6.1", "6.2"], published_evidence() + measured_evidence(results, sources))
study.save(verdict_table(verdicts, seeds), "verdicts")

# %% [markdown]
# ## What we learned

# %%
conclusions(verdicts)

# %% [markdown]
# Under a `budget`, the test of 6.2 is stricter than the paper's, whose second stage comes on top of a complete
# first one. Notebook `05` sets two full stages against one of twice the length, as the paper's appendix does.

# %%
study.save_results()  # to results.csv
