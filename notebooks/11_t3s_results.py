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
# # Is T3S more accurate than its competitors, like for like?
#
# Yuan et al. 2022, Tables 1 and 2. It takes under a minute with the `demo` profile, which runs a few of the methods,
# and about twenty minutes with `laptop`, which runs all 19.
#
# The paper's tables quote figures from many sources, with other backbones, image sizes and protocols. Here every
# method starts from **one shared supervised trunk**, gets the same budget on top of it, and sits the same episodes.
# None sees the target in training, and none lets one query affect another. `docs/episodic.md` describes each.

# %% tags=["parameters"]
targets = ["demo_digits", "demo_textures"]
source_test = "demo_scenes"  # unseen classes from the source's own domain
competitors = ["baseline", "matchingnet", "protonet", "lgm"]
n_way = 5
n_shots = [1, 5]
n_query = 15
fewer_queries = {}  # for targets whose classes are too small for n_query
n_episodes = 50
source = "demo_photos"  # the only images that training sees
validation = "demo_objects"  # other classes, on which the weights are chosen
backbone = "resnet10_half"
image_size = 24
trunk = {"budget": 4000, "batch_size": 64, "milestones": [0.8]}  # the supervised start that all methods share
budget = 600  # images through the trunk for each method after that, so that all get equal compute
episodic = {  # changes to the methods' own options, which suit runs a thousand times longer
    "all": {
        "augmentation": "t3s",
        "n_query": 3,
        "episodes_per_step": 2,
        "warm_up": 24,
        "trunk_rate": 0.0001,
        "validations": 2,
        "validation_episodes": 10,
    },
    "leo": {"trunk_rate": 0},
    "awgim": {"trunk_rate": 0},
    "maml": {"adapted_stages": 1},
}
seeds = [0]  # training seeds; with several, the intervals cover them too
partial = False  # accept incomplete copies of datasets, and mark their results
device = "auto"
precision = "auto"
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
import pandas as pd

from cdfsl_lib.study.differences import difference_table
from cdfsl_lib.study.observations import conclusions, judge, verdict_table
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.t3s import figures, tables
from cdfsl_lib.study.t3s.claims import bodies_of_evidence
from cdfsl_lib.study.tables import accuracy_table

study = Study("11_t3s_results", globals())  # checks the parameters
experiments = study.episodic(["baseline", *competitors, "t3s"], target=[source_test, *targets])

# %% [markdown]
# ## Across domains (Table 1)
#
# Filled marks are this run, and hollow ones the paper. Compare the order of the methods, not their level.

# %%
everything = tables.beside_originals(study.measure(experiments))
results = everything[everything["target"].isin(targets)]
study.save(figures.ranking_figure(results, "Trained on the source, tested elsewhere"), "table1")

# %% tags=["headline"]
study.save(accuracy_table(results, "Accuracy across domains (Table 1)"), "table1")

# %% [markdown]
# Most of these intervals overlap, but the methods sat the same episodes, and paired differences are much sharper.
# Bold marks those that the draw of episodes cannot explain. Another training seed could still move them.

# %%
t3s, baseline = (results[results["method"] == name] for name in ("t3s", "baseline"))
study.save(difference_table(results.drop(t3s.index), t3s, "Each method minus T3S"), "against_t3s")

# %%
study.save(difference_table(results.drop(baseline.index), baseline, "Each minus the Baseline"), "against_baseline")

# %% [markdown]
# ## How much is lost on leaving the source's domain? (Table 2)
#
# The paper takes a small drop from miniImageNet to CUB as a sign of robustness. A method can also earn a small drop
# by being weak at home, so read all three columns.

# %%
most = everything[everything["n_shot"] == max(n_shots)]
at_home, abroad = most[most["target"] == source_test], most[most["target"].isin(targets[:1])]
study.save(tables.drop_table(at_home, abroad, "At home and abroad (Table 2)"), "table2")

# %% [markdown]
# ## What did each cost?
#
# The budget counts passes through the trunk, so a method that looks at an image in several views gets fewer
# episodes. LEO and AWGIM are defined on frozen features, and need no passes at all.

# %%
study.save(tables.cost_table(study, results), "cost")

# %% [markdown]
# ## The paper's own tables

# %%
study.save(tables.published_table(1), "published1")

# %%
study.save(tables.published_table(2), "published2")

# %% [markdown]
# ## Verdicts

# %% tags=["headline"]
verdicts = pd.concat(
    [
        judge(["T1", "T2", "T3"], bodies_of_evidence([1], results)),
        judge(["T4", "T5"], bodies_of_evidence([2], pd.concat([at_home, abroad]), source_test)),
    ]
)
study.save(verdict_table(verdicts, seeds), "verdicts")

# %% [markdown]
# ## What we learned

# %%
conclusions(verdicts)

# %% [markdown]
# A shared trunk and a short budget show what each method adds to good supervised features. They cannot show what it
# would learn in the paper's million episodes, and they are hardest on the methods whose point is to shape the trunk.

# %%
study.save_results()  # to results.csv
