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
# # What do the datasets look like, and are ours the paper's?
#
# Oh et al. 2022, Appendices B and C.2: Table 4 and Figures 4 and 5. It takes a few seconds and trains nothing.
#
# A **source** is a large labelled set to pre-train on. A **target** is the set on which few-shot accuracy is measured.

# %% tags=["parameters"]
sources = {"demo_photos": "resnet10_half"}  # each source, with the backbone that goes with it
targets = ["demo_digits", "demo_textures", "demo_scenes", "demo_objects"]
same_domain = {}  # for a source, a target made of its held-out classes
augmentations = ["base", "strong"]
partial = False  # accept incomplete copies of datasets, and mark their results
profile = "demo"  # the folder in outputs/

# %% tags=["plan"]
from cdfsl_lib.study import domains, pictures
from cdfsl_lib.study.display import Text
from cdfsl_lib.study.names import dataset_title
from cdfsl_lib.study.session import Study

study = Study("01_datasets", globals())  # checks the parameters
names = [*sources, *targets, *same_domain.values()]
study.uses(names, "counts and pictures of the datasets")

# %% [markdown]
# ## Samples (Figure 5)
#
# Three images from each of three classes. Most benchmark sets are licensed for research only, so pictures come only
# from the demo data, from EuroSAT (Helber et al. 2019) and from your own folders.

# %%
sets = {name: study.workshop.dataset(name) for name in study.available(names)}
study.save(pictures.samples_figure(sets, "Samples"), "figure5_samples")

# %% [markdown]
# ## Counts and splits (Table 4)
#
# Each target is split once: 20% serves as unlabelled data for pre-training, and episodes come from the other 80%.
# One missing file would change the whole split, so we hash our list of unlabelled images and compare it with the
# hash of the authors' list. A partial copy that comes with the complete table keeps each image on the side where
# the authors put it; one without, such as CropDisease, is split afresh.

# %%
study.save(domains.dataset_table(study, names), "table4_datasets")

# %% [markdown]
# ## Class sizes (Figure 4)
#
# Episodes draw classes uniformly, whatever their size. Imbalance therefore affects pre-training, which sees mostly
# the large classes, but not the make-up of the exam.

# %%
target_sets = {name: sets[name] for name in targets if name in sets}
study.save(pictures.class_sizes_figure(target_sets, "Class sizes"), "figure4_class_sizes")

# %% [markdown]
# ## Augmentation (Appendix C.2)
#
# **Base** crops 8% to 100% of the area, changes brightness, contrast and saturation by up to 40% in a random order,
# and flips half of the images. **Strong** also turns a tenth of them gray and blurs three tenths.
# Every image in a batch has its own draw.

# %%
example = next((images for name, images in sets.items() if pictures.may_show(name)), None)
example and study.save(pictures.views_figure(example, augmentations, "An image and its views"), "views")

# %% [markdown]
# ## What we learned

# %%
incomplete = [dataset_title(name) for name, images in sets.items() if images.partial]
Text(
    f"{len(sets)} of the {len(set(names))} datasets are on this machine.",
    f"Partial copies, whose results are marked †: {', '.join(incomplete) or 'none'}.",
)

# %% [markdown]
# The split is random over images, not over patients or lesions. In ChestX and ISIC, pre-training can therefore see
# other images of the people on whom it is tested. We keep the paper's split, so the same holds here.
