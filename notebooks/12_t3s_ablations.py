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
# # Which parts of T3S matter?
#
# Yuan et al. 2022, Tables 3 and 4 and Figures 4 and 5, and then the choices that the paper leaves open.
# After notebook `11` it takes about half a minute with the `demo` profile and fifteen minutes with `laptop`.
#
# The paper calls its encoder without self-supervision **HAE**. To that it adds the metric loss **Lm**, the
# permutation of classes **CP** and the consistency loss **Lt**. With all three, it is T3S.

# %% tags=["parameters"]
targets = ["demo_digits", "demo_textures"]
readings = [{"scale": 1}]  # other readings of the paper, as changes to T3S's options
n_way = 5
n_shot = 5
n_shots = [1, 5]  # for the readings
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
from cdfsl_lib.study import plots
from cdfsl_lib.study.differences import difference_table
from cdfsl_lib.study.domains import histories
from cdfsl_lib.study.observations import conclusions, judge, verdict_table
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.t3s import figures, probes, tables
from cdfsl_lib.study.t3s.claims import bodies_of_evidence
from cdfsl_lib.study.tables import accuracy_table

study = Study("12_t3s_ablations", globals())  # checks the parameters

# %% [markdown]
# ## Self-supervision, one piece at a time (Table 3)
#
# The metric loss needs only two views and their embeddings, so it can be attached to any encoder.

# %% tags=["plan"]
other_encoders = study.episodic(["matchingnet", "lgm"], variant=[{}, {"metric_loss": True}], n_shot=n_shot)
steps = [
    {"metric_loss": False, "permute": False, "consistency": None},  # HAE
    {"permute": False, "consistency": None},
    {"consistency": None},
    {},  # T3S
]
from_hae_to_t3s = study.episodic("t3s", variant=steps, n_shot=n_shot)

# %%
results = tables.beside_originals(study.measure(other_encoders + from_hae_to_t3s))
study.save(figures.ranking_figure(results, "The eight rows of Table 3"), "table3")

# %% tags=["headline"]
study.save(accuracy_table(results, "The influence of self-supervision (Table 3)"), "table3")

# %% [markdown]
# The paper also reports that the consistency loss halves the time to converge. The losses on the left are sums of
# different terms, so compare runs by the validation accuracy on the right. The trunk is frozen for the first
# `warm_up` episodes, and the weights that are kept come from after those.

# %%
first_target = results[results["target"].isin(targets[:1])]
curves = histories(study, first_target)
study.save(figures.convergence_figure(curves, "Training"), "convergence")

# %%
study.save(tables.convergence_table(study, first_target), "convergence")

# %% [markdown]
# ## No context, an average, or a 3D network? (Table 4)
#
# Our LGM-Net differs from HAE in its context alone. An average ignores order, so CP could not change it.

# %%
contexts = results.query("ablation == 'Lm' and method != 't3s' or ablation == 'CP + Lm'")
study.save(accuracy_table(contexts, "The influence of the task context (Table 4)"), "table4")

# %% [markdown]
# ## Do the views of a task agree? (Figure 4)
#
# Each panel shows the distance between the contexts of twelve tasks in two views. A dark diagonal means that a
# context recognises its own task. A panel that is dark all over would mean that the context has collapsed.

# %%
hae_family = first_target.query("method == 't3s'")
study.save(figures.agreement_figure(probes.agreement(study, hae_family), "Distances between contexts"), "figure4")

# %% [markdown]
# ## What do the embeddings look like? (Figure 5)
#
# First the queries of one episode from each target, coloured by class, and then all of them, coloured by domain.

# %% tags=["plan"]
compared = study.episodic(["baseline", "t3s"], target=targets[:3], n_shot=n_shot)

# %%
maps = probes.embedding_maps(study, study.measure(compared))
study.save(plots.tsne_figure(maps, "t-SNE of one episode's queries", per_row=len(targets[:3]) + 1), "figure5")

# %% [markdown]
# The paper adds that self-supervision keeps a task's **subspace** from drifting during training. We describe a
# subspace by the cosines among its support images, and follow three validation tasks. A star marks the end.

# %%
study.save(figures.drift_figure(histories(study, hae_family), "Three tasks through training"), "drift")

# %% [markdown]
# ## Our readings of the paper
#
# Where the paper is silent, we chose on the **validation classes**, never on a target. Each row changes one choice.
# `docs/t3s.md` explains them all.

# %% tags=["plan"]
alternatives = study.episodic("t3s", variant=[{}, *readings], target=validation)
references = study.episodic(["baseline", "matchingnet"], target=validation)

# %%
on_validation = study.measure(alternatives + references)
study.save(accuracy_table(on_validation, "Readings, on the validation classes"), "readings")

# %%
chosen = on_validation.query("method == 't3s' and variant == ''")
study.save(difference_table(on_validation.drop(chosen.index), chosen, "Each minus our reading"), "readings_paired")

# %% [markdown]
# ## The paper's own tables

# %%
study.save(tables.published_table(3), "published3")

# %%
study.save(tables.published_table(4), "published4")

# %% [markdown]
# ## Verdicts

# %% tags=["headline"]
verdicts = judge(["T6", "T7", "T8", "T9"], bodies_of_evidence([3], results))
study.save(verdict_table(verdicts, seeds), "verdicts")

# %% [markdown]
# ## What we learned

# %%
conclusions(verdicts)

# %% [markdown]
# With one training seed, these intervals are narrow because the models share a trunk and their episodes. An effect of
# a few tenths of a point can change its sign with the seed: set `seeds = [0, 1, 2]` before you rely on one.

# %%
study.save_results()  # to results.csv
