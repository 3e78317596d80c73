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
# # Which claims of the two papers hold?
#
# [Oh et al. 2022](https://arxiv.org/abs/2202.01339) ask which pre-training suits a new domain. Yuan et al. 2022
# propose T3S, an encoder that is generated for each task. Here is every claim of both, judged twice by one test: on
# the paper's own tables, and on this run. It takes a few seconds, and reads what the other notebooks saved.
#
# Each claim is one effect. It is **supported** if its 95% interval lies above zero, **contradicted** if it lies
# below, and otherwise **inconclusive**.

# %% tags=["parameters"]
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
from cdfsl_lib.study import findings
from cdfsl_lib.study.session import Study

study = Study("99_findings", globals())  # checks the parameters
study.uses([], "the verdicts of the other notebooks")

# %%
verdicts = findings.all_verdicts(study)
study.save(findings.effects_figure(verdicts), "effects")

# %%
study.save(findings.claims_table(verdicts), "claims")

# %% [markdown]
# ## What a reduced run cannot show
#
# - **That a published figure is wrong.** Oh et al. train for 1,000 epochs at 224 px, and T3S for a million episodes.
#   A claim that fails after minutes of training may need long training. Self-supervision is the slowest to start.
# - **What an episodic method does to a trunk.** All share one supervised trunk, which a short budget barely moves.
# - **That a small effect is real.** With one training seed, the intervals cover the draw of episodes only.
#   Yuan et al. give no intervals, so their published effects count as exact.
# - **Anything about the missing data.** Partial copies and stand-ins are marked. The `demo` images are no benchmark.
#
# ## Where the papers' text and their code differ
#
# | Subject | The text | The code behind the figures | Here |
# |---|---|---|---|
# | Oh: the target batch | 32 in Appendix C, 64 in Appendix K | 64 | 64 |
# | Oh: the probe | SGD with momentum | Also a dampening of 0.9 | As the code |
# | Oh: BYOL's two directions | Averaged in Equation 2 | Added | As the code |
# | Oh: SimSiam's target | Passes through the predictor | The bare projection | As the code |
# | Oh: MoCo's rate | 0.1, by implication | 0.01 | As the code |
# | Oh: a second stage | Starts from the first | Its momentum network starts at random | As the text |
# | Oh: support and queries | Different images | Small classes repeat images, so 50-shot CUB is inflated | As the text |
# | LGM-Net, which T3S builds on | Queries have no labels | Its test turns each image by its true class | As the text |
# | T3S | Equations 5, 7, 8 and 9 cannot run as printed | We found none | `docs/t3s.md` gives each reading |
#
# ## How to repeat this run

# %%
study.save(findings.runs_table(study), "runs")

# %% [markdown]
# ## What we learned

# %% tags=["headline"]
findings.tally(verdicts)
