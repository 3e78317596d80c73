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
# # Is it better to pre-train with labels elsewhere, or without labels here?
#
# Oh et al. 2022, Section 4 and Appendices A, G, H and N: Tables 2 and 9, Figures 7 to 9 and 14.
# From an empty cache on two cores it takes about a minute with the `demo` profile and half an hour with `laptop`.

# %% tags=["parameters"]
sources = {"demo_photos": "resnet10_half"}  # each source, with the backbone that goes with it
targets = ["demo_digits", "demo_textures", "demo_scenes", "demo_objects"]
focus_targets = []  # for the comparisons that cost a run for each variant; if empty, the first target
methods = ["simclr"]  # self-supervised methods for all targets
other_methods = ["moco", "byol", "simsiam"]  # for the focus targets
public_backbones = []  # ImageNet weights to test on the focus targets, such as "resnet18"
many_shots = []  # further shots for those, such as [20, 50]
unlabeled_ratios = [0.05, 0.2]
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
from cdfsl_lib.study import domains, plots
from cdfsl_lib.study.differences import difference_table
from cdfsl_lib.study.evidence import measured_evidence, published_evidence
from cdfsl_lib.study.observations import conclusions, judge, verdict_table
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import accuracy_table

study = Study("02_sl_vs_ssl", globals())  # checks the parameters
focus = focus_targets or targets[:1]

# %% [markdown]
# ## First, a case whose answer is known
#
# Public ImageNet weights need no training, so they test everything else: the split, the episodes and the probe.
# On a complete dataset at 224 px, our figures should agree with the paper's, which stand in brackets.
# The `demo` profile downloads nothing, and leaves this table empty.
#
# `study.grid` lists experiments, one for each combination of its arguments. `study.measure` carries them out.

# %% tags=["plan"]
public = []
for name in public_backbones:
    public += study.grid("sl", {"imagenet": name}, target=focus, n_shot=n_shots + many_shots)

# %%
study.save(accuracy_table(study.measure(public), "Public ImageNet weights"), "imagenet_weights")

# %% [markdown]
# ## Two ways to pre-train
#
# **Supervised learning (SL)** trains the backbone $f$ and a linear head on the labelled source $\mathcal D_B$:
#
# $$\mathcal L_\text{sl} = \frac{1}{|\mathcal D_B|} \sum_{(x, y) \in \mathcal D_B}
#   \ell_\text{ce}\big(h_\text{sl}(f(x)),\, y\big) \tag{1}$$
#
# **Self-supervised learning (SSL)** sees only the unlabelled 20% of the target, $\mathcal D_U$. It projects two views
# of an image to $z_1$ and $z_2$, and pulls them together while pushing other images' projections $z^-$ away:
#
# $$\mathcal L_\text{ssl} = \frac{1}{2 |\mathcal D_U|} \sum_{x \in \mathcal D_U}
#   \ell_\text{self}(z_1; z_2; \{z^-\}) + \ell_\text{self}(z_2; z_1; \{z^-\}) \tag{2}$$
#
# An untrained backbone shows how much either of them adds. After very short training, much of that lead is only
# batch normalisation having learned the statistics of the images.

# %% tags=["plan"]
untrained = study.grid("untrained")
sl = study.grid("sl")
ssl = study.grid("ssl", method=methods)

# %%
main = study.measure(untrained + sl + ssl)
study.save(plots.accuracy_figure(main, "SL on the source against SSL on the target"), "sl_vs_ssl")

# %% tags=["headline"]
study.save(accuracy_table(main, "SL on the source against SSL on the target (Tables 2 and 9)"), "table2_9")

# %% [markdown]
# All models sit the same episodes, so we can compare them episode by episode. Bold differences exceed their interval.

# %%
study.save(difference_table(study.measure(ssl), study.measure(sl), "SSL minus SL"), "ssl_minus_sl")

# %% [markdown]
# ## Four self-supervised methods, two augmentations (Table 2)
#
# With $s$ for cosine similarity, $\text{sg}$ for a stopped gradient and the paper's temperature of 1 (Appendix A):
#
# | Method | $\ell_\text{self}$ | Where $z_2$ comes from |
# |---|---|---|
# | SimCLR | $-\log \big(e^{s(z_1, z_2)} / \sum_{z \ne z_1} e^{s(z_1, z)}\big)$ | the same network |
# | MoCo | the same, with a queue of 1,024 earlier $z_2$ as negatives | a slowly following copy |
# | BYOL | $2 - 2\, s\big(\text{predictor}(z_1), \text{sg}(z_2)\big)$ | a slowly following copy |
# | SimSiam | as BYOL | the same network |

# %% tags=["plan"]
all_methods = study.grid("ssl", method=methods + other_methods, target=focus)
base = study.grid(["sl", "ssl"], method=methods, augmentation="base", target=focus)
strong_sl = study.grid("sl", target=focus)
floor = study.grid("untrained", target=focus)

# %%
variants = study.measure(floor + base + strong_sl + all_methods)
study.save(accuracy_table(variants, "Methods and augmentations (Tables 2 and 9)"), "table2_9_variants")

# %% [markdown]
# A row below the untrained one has not had long enough to learn, or has learned features that the probe cannot use.
#
# BYOL and SimSiam have no negatives, so they could satisfy their loss by giving every image the same vector.
# The **spread** of the unit-length projections would then fall to zero, and the tables would mark the run ‡.
# The losses have different floors, so compare their shapes and not their heights.

# %%
first_target = study.measure(each for each in all_methods if each.target in focus[:1])
study.save(plots.curves_figure(domains.histories(study, first_target), "Training"), "curves")

# %% [markdown]
# ## How much unlabelled data does SSL need? (Figures 7 to 9)
#
# A larger unlabelled share leaves a different remainder to test on, so these points are not paired. Under a
# `budget`, every share trains equally long; with `epochs`, as in the paper, a larger share also trains longer.

# %% tags=["plan"]
shares = study.grid("ssl", method=methods, unlabeled_ratio=unlabeled_ratios, target=focus)

# %%
figure = plots.sweep_figure(study.measure(shares), "unlabeled_ratio", study.measure(strong_sl), "SSL by amount of data")
study.save(figure, "figure7_9_unlabeled_share")

# %% [markdown]
# ## What the features look like (Figure 14)
#
# t-SNE places images with similar features close together; colours are the true classes, up to ten of them.
# Tight, separate groups go with high accuracy. The distances *between* groups mean little.

# %%
first_and_last = main["target"].isin(targets[:1] + targets[-1:])
mapped = main[first_and_last & (main["scheme"] != "untrained") & main["method"].isin(["", *methods[:1]])]
study.save(plots.tsne_figure(domains.tsne_maps(study, mapped), "Features by t-SNE"), "figure14_tsne")

# %% [markdown]
# ## Verdicts
#
# Each observation of the paper becomes one effect, which is positive if the observation holds. The same test reads
# the published tables and this run. An observation is **supported** if the 95% interval of its effect lies above
# zero, **contradicted** if it lies below, and otherwise **inconclusive**.

# %%
everything = study.measure(sl + ssl + base + all_methods)
verdicts = judge(["4.1", "4.2"], published_evidence() + measured_evidence(everything, sources))
study.save(verdict_table(verdicts, seeds), "verdicts")

# %% [markdown]
# ## What we learned

# %%
conclusions(verdicts)

# %% [markdown]
# A reduced run tests the observations at its own budget, not at the paper's 1,000 epochs. Where the two disagree,
# the observation may depend on long training; this run cannot show that the paper's figures are wrong.

# %%
study.save_results()  # to results.csv
