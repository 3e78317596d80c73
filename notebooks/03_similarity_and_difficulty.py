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
# # Can we tell in advance whether SL or SSL will win?
#
# Oh et al. 2022, Sections 3.2 and 5, Appendices D, E, F and I: Tables 5 to 8, Figures 1 to 3, 6, 10 and 11.
# The paper's answer rests on two numbers: how **similar** the target is to the source, and how **difficult** it is.
# After notebook `02` it takes about half a minute with the `demo` profile and ten minutes with `laptop`.

# %% tags=["parameters"]
sources = {"demo_photos": "resnet10_half"}  # each source, with the backbone that goes with it
targets = ["demo_digits", "demo_textures", "demo_scenes", "demo_objects"]  # to measure
focus_targets = []  # to train SSL on as well; if empty, all of them
methods = ["simclr"]
extractors = ["source"]  # timm names, or "source" for the backbone that SL trains on the source
similarity_images = None  # the most images to embed from each set
difficulty_shots = [1, 5]
split_seeds = [1]  # 1 is the paper's split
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
from IPython.display import display

import cdfsl_lib as cd
from cdfsl_lib.study import domains, plots
from cdfsl_lib.study.evidence import domain_points, measured_evidence, published_evidence
from cdfsl_lib.study.names import dataset_title
from cdfsl_lib.study.observations import conclusions, judge, verdict_table
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.tables import accuracy_table

study = Study("03_similarity_and_difficulty", globals())  # checks the parameters
focus = focus_targets or targets
study.uses([*sources, *targets], f"{len(extractors) * len(sources) * len(targets)} similarities", extractors)

# %% [markdown]
# ## Domain similarity (Tables 5 and 6)
#
# Replace each class by its mean feature $p_i$, a heap of earth as large as its share of the images. The **earth
# mover's distance** is the least work that moves the source's heaps onto the target's, over all flows $f$:
#
# $$\text{EMD} = \min_f \sum_{i, j} f_{ij} \lVert p_i - p_j \rVert_2
#   \qquad \text{Sim} = e^{-0.01\, \text{EMD}} \tag{4}$$
#
# A case to check by eye: two equal heaps, at $(0, 0)$ and $(3, 4)$, both move to $(0, 0)$. Half of the earth travels 5.

# %%
cd.earth_movers_distance([[0, 0], [3, 4]], ["a", "b"], [[0, 0]], ["c"])

# %%
similarity = domains.measure_similarity(study, sources, targets)
study.save(domains.similarity_table(similarity, study), "table5_6_similarity")

# %% [markdown]
# ## Few-shot difficulty (Tables 7 and 8)
#
# How well could anyone do on this target? We cheat on purpose: train on its 20% *with* the labels, and test on the
# rest as usual. With that accuracy in percent,
#
# $$\text{Diff} = e^{-0.01\, \text{Acc}} \tag{5}$$
#
# runs from 0.37 for a set that is solved to 0.82 for 5-way guessing.

# %% tags=["plan"]
with_labels = study.grid("target_sl", split_seed=split_seeds, n_shot=difficulty_shots)

# %%
ceiling = study.measure(with_labels)
study.save(accuracy_table(ceiling, "Trained on the target's own labels (Tables 7 and 8)"), "table7_8_accuracy")

# %%
difficulty = domains.measure_difficulty(ceiling)
study.save(domains.difficulty_table(difficulty, study), "table7_difficulty")

# %% [markdown]
# ## Does SL win where the domains are similar? (Figures 2 and 10)
#
# If similarity were all that mattered, SL's lead over SSL would grow from left to right.
# As in the paper, SSL means SimCLR, except for BYOL on ChestX.

# %% tags=["plan"]
rivals = study.grid(["sl", "ssl"], method=methods, target=focus)
rivals += study.grid("ssl", method="byol", target=[name for name in focus if name == "chestx"])

# %%
results = study.measure(rivals)
ours = measured_evidence(results, sources, similarity, difficulty)
for body, (source, network) in zip(ours, sources.items(), strict=True):
    order = sorted(body.similarity.keys() & focus, key=body.similarity.get)
    ticks = {name: f"{dataset_title(name)}\n{body.similarity[name]:.3f}" for name in order}
    own = results[results["source"].isin([source, ""]) & (results["backbone"] == network)]
    figure = plots.accuracy_figure(own, f"Targets by rising similarity to {dataset_title(source)}", ticks)
    display(study.save(figure, f"figure2_10_{dataset_title(source)}"))

# %% [markdown]
# ## Does SSL gain more on easy targets? (Figures 3 and 11)
#
# The **gain** is the share of SL's errors that SSL removes. It is negative where SL is better.
#
# $$\text{gain} = (\text{Error}_\text{sl} - \text{Error}_\text{ssl}) \,/\, \text{Error}_\text{sl}$$
#
# The groups are the paper's: CropDisease, EuroSAT, ISIC and ChestX are far from ImageNet, and the others near.
# Large points are at the most shots, and small ones at fewer.

# %%
bodies = published_evidence() + ours
points = domain_points(bodies)
study.save(plots.domain_figure(points, "difficulty", "gain", "group", "Gain by difficulty"), "figure3_11_gain")

# %% [markdown]
# ## The map (Figures 1 and 6)
#
# Both numbers at once, at the most shots.
# The paper's advice is SSL everywhere except at the upper right: similar *and* difficult.

# %%
study.save(
    plots.domain_figure(points, "similarity", "difficulty", "winner", "Which pre-training wins"), "figure1_6_map"
)

# %% [markdown]
# ## Verdicts
#
# Observation 5.2 makes two claims, so it gets two tests. The intervals treat similarity and difficulty as exact.

# %% tags=["headline"]
verdicts = judge(["5.1", "5.2a", "5.2b"], bodies)
study.save(verdict_table(verdicts, seeds), "verdicts")

# %% [markdown]
# ## What we learned

# %%
conclusions(verdicts)

# %% [markdown]
# These are trends across a handful of targets. The intervals say that more episodes would not change them; they do
# not say that a ninth dataset would follow them.

# %%
study.save_results()  # to results.csv
