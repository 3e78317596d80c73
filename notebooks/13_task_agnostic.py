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
# # Can a model guess what the classes are about?
#
# Yuan et al. 2022, Table 5. After notebook `11` it takes about ten seconds with the `demo` profile and a minute
# with `laptop`.
#
# The same images can be sorted in several ways. In the **task-agnostic test**, each episode draws one column of a
# label table as its criterion, and the model is not told which: only the support reveals it. The paper argues that
# a fixed encoder must fail here, and that one generated from the support need not.
#
# The paper's faces were never released, so **every set here is a stand-in**. `laptop` uses photographs of fashion
# products (Aggarwal 2019). `demo` uses digits, with their parity and their weight of ink as further criteria.
# For your own table: `./run_all.sh demo 13 -p target FOLDER -p labels table.csv`.

# %% tags=["parameters"]
target = "demo_traits"  # a folder of images, or a catalog set that has several label columns
labels = ""  # the table for a folder
criteria = []  # columns of the table; if empty, all that can fill an episode
competitors = ["baseline", "matchingnet", "protonet", "lgm"]
n_way = 3  # or as many classes as a criterion has
n_shot = 5
n_query = 15
n_episodes = 150  # of all criteria together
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
from cdfsl_lib.study.differences import difference_table
from cdfsl_lib.study.observations import conclusions, judge, verdict_table
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.t3s import figures, tables
from cdfsl_lib.study.t3s.claims import bodies_of_evidence

study = Study("13_task_agnostic", globals())  # checks the parameters
by_criterion = study.workshop.add_criteria(target)  # draws each episode's criterion
experiments = study.episodic(["baseline", *competitors, "t3s"], target=by_criterion, n_shot=n_shot)

# %% [markdown]
# ## One model, several criteria (Table 5)
#
# These are the models of notebook `11`, with no further training. They were trained on five classes, and serve fewer.

# %%
results = study.measure(experiments)
study.save(figures.ranking_figure(results, "The criterion is hidden"), "table5")

# %% tags=["headline"]
study.save(tables.criteria_table(results, "The task-agnostic test, on a stand-in (Table 5)"), "table5")

# %%
t3s, baseline = (results[results["method"] == name] for name in ("t3s", "baseline"))
study.save(difference_table(results.drop(t3s.index), t3s, "Each method minus T3S"), "against_t3s")

# %%
study.save(difference_table(results.drop(baseline.index), baseline, "Each minus the Baseline"), "against_baseline")

# %% [markdown]
# ## The paper's own table
#
# It has 918 faces, by age (3 classes), region (3) and gender (2). Only the order of the methods can be compared.

# %%
study.save(tables.published_table(5), "published5")

# %% [markdown]
# ## Verdict

# %% tags=["headline"]
verdicts = judge(["T10"], bodies_of_evidence([5], results))
study.save(verdict_table(verdicts, seeds), "verdicts")

# %% [markdown]
# ## What we learned

# %%
conclusions(verdicts)

# %% [markdown]
# A fixed encoder is not helpless here. A head that is fitted to the support, as the Baseline's is, can pick out
# the features that separate this episode's classes, which is adaptation too.

# %%
study.save_results()  # to results.csv
