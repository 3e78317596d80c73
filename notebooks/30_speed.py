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
# # How much faster is this than the usual recipe?
#
# The **usual recipe** is what one writes first in PyTorch: torchvision's transforms on each image in a `DataLoader`,
# fp32, and for each episode a fresh embedding and an SGD loop. It is in `cdfsl_lib/study/speed/usual.py`.
# **Ours** is the public functions with their defaults.
#
# Leave the machine alone while this runs: about a minute with the `demo` profile, whose small images understate the
# gains in training, and a quarter of an hour with `laptop`. Timings are kept until the code, the parameters or the
# hardware change, or until you set `remeasure`.

# %% tags=["parameters"]
target = "demo_digits"
backbone = "resnet10"
pretrained = False
image_size = 32
batch_size = 32
timed_methods = ["ssl/simclr"]  # also "sl", "ssl/moco", "msl/byol", "msl+/startup" and so on
small_sizes = []  # further image sizes for the first of them, such as [64, 84]
timed_steps = 1  # of the usual recipe; ours runs four times as many
timed_episodes = 1  # of the usual recipe from files, at each shot; ten times as many probes
episodic_size = 24  # pixels a side for T3S against the usual loop
competitors = ["protonet"]
competitor_size = 24
episodic_backbone = "resnet10_half"  # for the competitors
episodic = {"all": {"n_query": 3, "episodes_per_step": 2}}  # as in notebook 11
n_way = 5
n_shots = [1, 5]
n_query = 15
n_episodes = 200
remeasure = False
partial = False
device = "auto"
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
from cdfsl_lib.study import speed
from cdfsl_lib.study.session import Study

study = Study("30_speed", globals())  # checks the parameters
speed.plan(study)

# %%
timings = speed.measure(study)
study.save(speed.speed_figure(study, speed.compare(timings, "training", "evaluation", "t3s")), "speed_ups")

# %% [markdown]
# ## Pre-training
#
# Both sides run the same method classes on the same images, with the same batch size, so the ratio of seconds is
# also the ratio of views per second. One clock serves both: the mean time between updates of the weights, after two
# steps of warm-up. It includes our checkpoints. **Start-up** is all the rest of our call, which a run pays once:
# building the model, decoding, the slower first steps and saving.
#
# Ours decodes each file once, augments a batch at a time, lays the maps out channels-last, computes in bf16 where
# the hardware has it, and has the allocator reuse its memory. A row "in fp32" shows what is left without bf16.
#
# **Of the peak** sets the backbone's arithmetic against this machine's speed on one large matrix product or
# convolution, in the same precision. Near 100%, only another precision or other hardware can make the step faster.

# %% tags=["headline"]
study.save(speed.speed_table(study, speed.compare(timings, "training"), "One step of pre-training"), "training")

# %% [markdown]
# ## Evaluation
#
# The usual recipe embeds an image again for every episode that draws it; ours embeds it once. The usual probe then
# takes 700 small SGD steps for each five-shot episode. Ours takes the same steps for all episodes together, on the
# inner products of the support.
#
# Our side runs in full, from an empty cache.
# The usual side is **scaled up** from a few episodes, each of which costs the same.

# %% tags=["headline"]
study.save(speed.speed_table(study, speed.compare(timings, "evaluation"), "Evaluation"), "evaluation")

# %% [markdown]
# ## T3S
#
# The usual loop takes one episode at a time, in fp32. It decodes and augments each image with torchvision, adds up
# the gradients of a step's episodes, and in a test embeds the images of every episode afresh. Ours runs all episodes
# and both views of a step as one batch, and in a test passes each image through the trunk once.

# %% tags=["headline"]
study.save(speed.speed_table(study, speed.compare(timings, "t3s"), "T3S"), "t3s")

# %% [markdown]
# ## Every episodic method
#
# Training is on images, except for LEO and AWGIM, whose trunk is frozen. A test is of 75 queries, and comes on top
# of encoding each image once. The slow methods are those that must run wide layers again for every episode: MAML and
# TADAM a stage of the backbone, MatchingNet an LSTM step for each support image, and the GNNs a graph for each query.

# %%
study.save(speed.competitors_table(study, timings), "competitors")

# %% [markdown]
# ## Does bf16 change the answer?

# %%
study.save(speed.precision_table(study), "precision")

# %% [markdown]
# ## Domain similarity at the size of ImageNet against CUB

# %%
speed.time_similarity(study, n_source=1000, n_target=200)

# %% [markdown]
# ## What we learned
#
# These are single measurements on one machine, so expect a tenth either way. The gain in evaluation grows with the
# number of episodes and falls with the size of the dataset, since ours embeds every image of it.
