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
# # How does T3S fit its encoder to a task that it has never seen?
#
# Yuan et al. 2022, Equations 1 to 10. It takes about fifteen seconds with the `demo` profile and seven minutes with
# `laptop`, nearly all of it training. You need not have read the paper.
#
# So far, one frozen backbone has served every episode. **T3S** reads the support images first, sums the task up in a
# short vector, and *generates* the weights of its last layers from that vector. It learns this on the source alone,
# and is never fine-tuned. We train one model, and follow a single episode from another domain through it.
#
# > images → trunk → **task context** → **generated layers** → attention over the support → class

# %% tags=["parameters"]
target = "demo_scenes"  # where the episode comes from
episode = 0  # which one to follow
n_way = 5
n_shot = 5
n_query = 15
n_episodes = 200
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
import torch

from cdfsl_lib import losses
from cdfsl_lib.models.episodic.permutations import Permutation
from cdfsl_lib.study.display import Text
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.t3s import figures
from cdfsl_lib.study.t3s.probes import adapt_to, view_of
from cdfsl_lib.study.tables import accuracy_table

study = Study("10_t3s_method", globals())  # checks the parameters
experiments = study.episodic(["t3s", "baseline"], target=target, n_shot=n_shot)
study.requires_data_of(experiments)

# %%
model = study.workshop.trained(study.workshop.model(experiments[0])).requires_grad_(False)
images, episodes = study.workshop.labeled(experiments[0]), study.workshop.episodes(experiments[0])
episodes

# %% [markdown]
# ## A task, and two views of it (Equation 1)
#
# A **task** is one episode: $K$ labelled images of each of $N$ classes, and $Q$ queries.
#
# $$T = \{ \{(x_i, y_i)\}_{i=1}^{NK},\ \{x_{NK+1}, \dots, x_{NK+Q}\} \} \tag{1}$$
#
# It stays the same task if each image is turned, flipped or cropped a little, and if the classes and their images
# are listed in another order. T3S makes two such **views** of every training task, and asks the network to agree
# with itself about them. That is its *task-level self-supervision*. For contrast, we also take a different task.

# %%
this, other = episode % len(episodes), (episode + 1) % len(episodes)
first, second = (view_of(images, episodes.support[[this]], image_size, seed) for seed in (1, 2))
stranger = view_of(images, episodes.support[[other]], image_size, seed=3)
queries = view_of(images, episodes.query[[this]].flatten(1), image_size, seed=0, augmentation="none")

torch.manual_seed(episode)
order = Permutation.like(second)
views = {"First view": first, "Second view, permuted": order.apply(second), "Another task": stranger}
study.save(figures.views_figure({name: view[0] for name, view in views.items()}, "A row for each class"), "views")

# %% [markdown]
# ## The task context (Equation 2)
#
# The trunk $f_\theta$ turns each support image into a map. The maps are stacked like the frames of a video, and a 3D
# convolutional network $M$ reduces them to 128 numbers, whatever the way and shot:
#
# $$\tau = [\mu, \sigma] = M\big(\{f_\theta(x_i)\}_{i=1}^{NK}\big) \tag{2}$$
#
# A 3D kernel spans neighbouring frames, so it can compare images. It also sees their order, which should not
# matter. Look for the first two rows to be alike, and the third to differ.

# %%
task1, task2, task3 = (adapt_to(model, view, queries) for view in views.values())
contexts = torch.cat([task1.context, task2.context, task3.context])
shown = {"Each context minus the mean of the three": contexts - contexts.mean(dim=0)}
study.save(figures.matrices_figure(shown, "Task contexts", "μ, then log σ²", list(views), (9, 1.8)), "contexts")

# %% [markdown]
# ## Generated weights (Equations 3 and 4)
#
# The context describes a Gaussian. Each generated layer $v$ draws its own $z$ from it, and one linear map $G_v$ turns
# $z$ into that layer's filters, each scaled to unit length. In a test the noise $\epsilon$ is left out.
#
# $$z^v = \mu + \sigma \epsilon^v \tag{3}$$
#
# $$\omega^v = G_v(z^v) \tag{4}$$

# %%
filters, _ = model.first.weights(model.resample(contexts))  # (tasks, filters, weights of each)
change = (filters[1:] - filters[0]).norm(dim=2).mean(dim=1)
Text(
    f"{contexts.shape[1] // 2} numbers give the first layer {filters.shape[1]} filters of {filters.shape[2]} weights.",
    f"A filter of length 1 moves by {change[0]:.3f} for the other view, and by {change[1]:.3f} for the other task.",
)

# %% [markdown]
# ## The same task should have the same context (Equation 5)
#
# $$\mathcal L_t = -\sum \tau' \log \tau'' \tag{5}$$
#
# As printed, this takes the logarithm of numbers that can be negative. We take a softmax of each context first, and
# subtract the entropy so that agreement costs nothing. Note what else would cost nothing: one context for all tasks.
# Only the classification loss keeps the network from that.

# %%
task_loss = losses.task_consistency(task1.context, task2.context)
mismatched = losses.task_consistency(task1.context, task3.context)
Text(f"Lt is {task_loss:.5f} between the two views, and {mismatched:.5f} between the two tasks.")

# %% [markdown]
# ## The same task should have the same shape (Equations 6 and 7)
#
# Each view embeds its support with its own weights. The two spaces need not match, but the **relations** between
# the images should: the cosine and the distance of every pair.
#
# $$R(m, n) = \big[\cos(e_m, e_n),\ \lVert e_m - e_n \rVert\big] \tag{6}$$
#
# The bright squares on the diagonal are the classes. The second view lists its images in another order, so we undo
# the permutation before we compare.

# %%
supports = {"First view": task1.support, "Second view": task2.support, "Second view, undone": order.undo(task2.support)}
relations = {name: losses.relations(support.flatten(1, 2)) for name, support in supports.items()}
shown = {name: matrices[0, 0] for name, matrices in relations.items()}
study.save(figures.matrices_figure(shown, "Cosines among the support", "Support images", "Support images"), "relations")

# %% [markdown]
# A softmax turns each row into a distribution over the other images, and the **metric loss** compares the rows:
#
# $$\mathcal L_m = \tfrac12 \big[D_\text{KL}(R' \Vert R'') + D_\text{KL}(R'' \Vert R')\big] \tag{7}$$

# %%
reference, permuted, undone = relations.values()
metric_loss, forgotten = (losses.metric_loss(reference, each, relative=True) for each in (undone, permuted))
Text(f"Lm is {metric_loss:.5f}. Had we forgotten to undo the permutation, it would be {forgotten:.5f}.")

# %% [markdown]
# ## Classifying a query (Equations 8 and 9)
#
# A query spreads its attention over the support images by their cosine to it, times a scale $s$. Each image passes
# its share on to its class. The loss is the usual cross-entropy.
#
# $$p = \sum_{i=1}^{NK} \frac{e^{s \cos(\tilde e, e_i)}}{\sum_j e^{s \cos(\tilde e, e_j)}}\, y_i \tag{9}$$
#
# $$\mathcal L_c = -\log p(\text{true class}) \tag{8}$$

# %%
attention = model.scale(losses.cosines(task1.query, task1.support.flatten(1, 2))).softmax(dim=2)[0]
probabilities = attention.unflatten(1, (n_way, n_shot)).sum(dim=2)
shown = {"Attention": attention, "Summed by class": probabilities}
study.save(figures.matrices_figure(shown, "Each row is one query", "Class by class", "Queries, by class"), "attention")

# %% [markdown]
# ## All together (Equation 10)
#
# $$\mathcal L = \mathcal L_t + \mathcal L_m + \mathcal L_c \tag{10}$$

# %%
truth = task1.query_labels
class_loss = torch.nn.functional.nll_loss(probabilities.log(), truth)
total, correct = task_loss + metric_loss + class_loss, (probabilities.argmax(dim=1) == truth).sum()
Text(
    f"L = {task_loss:.4f} + {metric_loss:.4f} + {class_loss:.4f} = {total:.4f}.",
    f"The model gets {correct} of this episode's {len(truth)} queries right.",
)

# %% [markdown]
# One episode says little. Here are all of them, beside the **Baseline**, which has the same trunk and the same
# budget, and trains a linear head on each support.

# %% tags=["headline"]
study.save(accuracy_table(study.measure(experiments), "T3S and the Baseline"), "accuracy")

# %% [markdown]
# ## What we learned
#
# T3S adapts in one forward pass, by letting the support write the weights. Its two extra losses need no labels: they
# only ask that two views of a task get the same context and the same geometry. The paper leaves many details open,
# and `docs/t3s.md` gives our reading of each. Notebook `11` compares T3S with other methods, and `12` takes it apart.
#
# **Try it.** Change a parameter at the top and run all cells.
#
# 1. Set `episode = 3`. Do the pictures of the contexts tell the same story?
# 2. Set `n_way = 3` and `n_shot = 1`. No training starts: why can one model serve any episode?
# 3. Add `"t3s": {"context": "average"}` to `episodic`. What can the permutation do to the context now?
# 4. Add `"t3s": {"scale": 1}`, which is Equation 9 as printed. How low can the loss go?

# %%
study.save_results()  # to results.csv
