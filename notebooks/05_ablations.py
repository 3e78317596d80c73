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
# # Which details of the mixed and two-stage schemes matter?
#
# Oh et al. 2022, Appendices J, K, M and O: Tables 10 to 12 and 23 to 27, Figures 12 and 13.
# It takes about a minute with the `demo` profile and twenty minutes with `laptop`.
#
# The paper ran most of these with ImageNet as the source. Its tables follow ours, for runs with another source.
# The `laptop` profile gives this notebook a smaller budget than `02` and `04`, so compare rows within it only.

# %% tags=["parameters"]
sources = {"demo_photos": "resnet10_half"}  # each source, with the backbone that goes with it
targets = ["demo_digits"]
methods = ["simclr"]
gammas = [0.125, 0.875]
gamma_sources = {"demo_photos": "resnet10_half"}  # for the sweep over gammas
source_batch_sizes = [256]  # to compare with the usual batch
source_batch_targets = ["demo_digits"]
schedules = ["extended", "repeated"]
same_domain = {"demo_photos": "demo_scenes"}  # for a source, a target of the same kind
augmentations = ["strong"]  # for its SL and SSL rows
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
from cdfsl_lib.study.differences import summary_of_differences
from cdfsl_lib.study.evidence import PAPER_SETUPS
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import accuracy_table, published_table

study = Study("05_ablations", globals())  # checks the parameters
ssl, msl = study.grid("ssl", method=methods), study.grid("msl", method=methods)
sl_then_ssl = study.grid("sl->ssl", method=methods)

# %% [markdown]
# ## The balance $\gamma$ (Figures 12 and 13)
#
# In $(1 - \gamma)\, \mathcal L_\text{sl} + \gamma\, \mathcal L_\text{ssl}$, $\gamma = 0$ is SL and $\gamma = 1$ is
# SSL: the dashed lines. The paper chose 0.875 from this sweep, on its evaluation episodes. We keep that value
# whatever the sweep shows here.

# %% tags=["plan"]
sweep = study.grid("msl", gamma_sources, method=methods, gamma=gammas)
ends = study.grid(["sl", "ssl"], gamma_sources, method=methods)

# %%
study.save(plots.sweep_figure(study.measure(sweep), "gamma", study.measure(ends), "MSL by γ"), "figure12_13_gamma")

# %% [markdown]
# ## A rising $\gamma$ (Tables 10 and 11)
#
# With $\gamma = t / (T - 1)$ at step $t$ of $T$, one run glides from SL to SSL. Can that replace two stages?

# %% tags=["plan"]
rising = study.grid("msl", method=methods, gamma="rising")

# %%
study.save(accuracy_table(study.measure(ssl + msl + sl_then_ssl + rising), "Fixed and rising γ"), "table10_11")

# %%
study.save(published_table([10, 11], targets, methods), "published10")

# %% [markdown]
# ## More source images in each step (Table 12)
#
# An epoch of MSL is one pass over the small target, so it sees little of a large source. A larger source batch
# sees more. Under a `budget` it pays for that with fewer steps.

# %% tags=["plan"]
usual_batch = study.grid("msl", method=methods, target=source_batch_targets)
larger_batches = study.grid("msl", method=methods, source_batch_size=source_batch_sizes, target=source_batch_targets)

# %%
study.save(accuracy_table(study.measure(usual_batch + larger_batches), "MSL by source batch size"), "table12")

# %%
study.save(published_table([12], source_batch_targets, methods), "published12")

# %% [markdown]
# ## Other orders (Tables 23 and 24)
#
# Should the last stage be the one closest to the target? MSL → SSL ends there, and SSL → MSL goes back to the source.

# %% tags=["plan"]
towards_target = study.grid("msl->ssl", method=methods, gamma=[0.125, 0.875])
back_to_source = study.grid("ssl->msl", method=methods)
orders = sl_then_ssl + study.grid("sl->msl", method=methods) + towards_target + back_to_source

# %%
study.save(plots.accuracy_figure(study.measure(orders), "Orders of two stages"), "orders")

# %%
study.save(accuracy_table(study.measure(orders), "Orders of two stages"), "table23_24")

# %%
study.save(published_table([23, 24], targets, methods), "published23")

# %% [markdown]
# ## Training twice as long (Tables 25 and 26)
#
# **Extended** stretches the schedule of learning rates to twice its length. **Repeated** runs it twice, and so has
# the jump in the rate that a second stage brings. Can either match two stages of the full length, which
# cost the same? Under a `budget`, those are the extended two-stage rows.

# %% tags=["plan"]
longer = study.grid(["ssl", "msl"], method=methods, schedule=schedules)
two_full_stages = study.grid(
    ["sl->ssl", "sl->msl"], method=methods, schedule="extended" if budget and not epochs else "standard"
)

# %%
study.save(
    accuracy_table(study.measure(ssl + msl + longer + two_full_stages), "Standard and longer schedules"), "table25_26"
)

# %%
study.save(published_table([25, 26], targets, methods), "published25")

# %% [markdown]
# ## No domain gap at all (Table 27)
#
# When the target is of the same kind as the source, the paper expects SL to beat SSL, and MSL to beat both.

# %% tags=["plan"]
same = []
for source, held_out in same_domain.items():
    network = (PAPER_SETUPS | sources).get(source, "resnet18")
    setting = {"sources": {source: network}, "target": held_out}
    same += study.grid(["sl", "ssl"], method=methods, augmentation=augmentations, **setting)
    same += study.grid(["msl", "sl->ssl", "sl->msl"], method=methods, **setting)

# %%
study.save(accuracy_table(study.measure(same), "Source and target from one domain"), "table27")

# %% [markdown]
# ## What we learned
#
# Each line is a paired difference, averaged over the targets, methods and shots above.

# %%
comparisons = {
    "A rising γ, against two stages": (rising, sl_then_ssl),
    "A larger source batch, against the usual one": (larger_batches, usual_batch),
    "MSL → SSL, against SSL → MSL": (towards_target, back_to_source),
    "Training twice as long": (longer, ssl + msl),
    "Two stages, against one that is twice as long": (two_full_stages, longer),
}
summary_of_differences({name: [study.measure(side) for side in pair] for name, pair in comparisons.items()})

# %%
study.save_results()  # to results.csv
