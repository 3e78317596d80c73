# The whole grids of both papers at their own settings. It needs every dataset and many GPU-days.
# List it first: ./run_all.sh paper --plan
sources: {imagenet: resnet18, tiered_imagenet: resnet18, mini_imagenet: resnet10}
targets: &targets [crop_disease, eurosat, isic, chestx, places, plantae, cars, cub]
focus_targets: *targets
methods: [simclr, byol]
same_domain: {mini_imagenet: mini_imagenet_test, tiered_imagenet: tiered_imagenet_test}
augmentations: [base, strong]
many_shots: [20, 50]
n_episodes: 600

executor: local  # a worker for each GPU of this machine. For a cluster, see docs/clusters.md
slurm: {gpus_per_node: 1, cpus_per_task: 8, mem: 48G}

# With these three empty, each method follows its own recipe: 1,000 epochs in batches of 64 for most.
epochs: null
budget: null
batch_size: null
image_size: 224
overrides:
  # The paper gives no milestones for this run. Drops at 30 and 60 of 90 epochs are the usual choice.
  tiered_imagenet: {epochs: 90, batch_size: 256, milestones: [0.3333, 0.6667]}

00_start_here:
  target: eurosat
  image_size: 64
  epochs: 10

02_sl_vs_ssl:
  methods: [simclr, moco, byol, simsiam]
  other_methods: []
  public_backbones: [resnet18, resnet50]
  unlabeled_ratios: [0.05, 0.1, 0.2, 0.4, 0.8]

03_similarity_and_difficulty:
  targets: [crop_disease, eurosat, isic, chestx, places, plantae, cars, cub, mini_imagenet_test, tiered_imagenet_test]
  methods: [simclr]
  # The first is the paper's own. For the others it names no weights, so these are timm's defaults.
  extractors: [resnet101, resnet18, mobilenetv2_100, efficientnet_b0, efficientnet_b4, efficientnetv2_rw_s,
               densenet121, vit_base_patch16_224, vit_large_patch16_224]
  difficulty_shots: [1, 5, 20]
  split_seeds: [1, 2, 3]

04_mixed_and_two_stage:
  larger_backbones: {imagenet: resnet50}

05_ablations:
  sources: {imagenet: resnet18}
  gammas: [0.125, 0.25, 0.5, 0.75, 0.875]
  gamma_sources: {mini_imagenet: resnet10}
  source_batch_sizes: [128, 256, 512]
  source_batch_targets: [cars, cub]

# Yuan et al. 2022. With `trunk` and `episodic` empty, the trunk and each method follow their own recipes.
source: mini_imagenet
validation: mini_imagenet_val
backbone: resnet10
trunk: {}
episodic: {}
competitors: [baseline, baseline++, matchingnet, maml, protonet, relationnet, gnn, lft_gnn, metaoptnet, leo, lgm, tadam,
              feat, awgim, bf3s, infomax, rotation, jigsaw]

10_t3s_method:
  target: eurosat
  n_episodes: 1000

11_t3s_results:
  targets: &t3s_targets [cub_tseng, cars_tseng, places_tseng, eurosat]
  source_test: mini_imagenet_test
  n_episodes: 1000

12_t3s_ablations:
  targets: *t3s_targets
  n_episodes: 1000
  readings:
    - {residual: false, kernel: 3}
    - {scale: 1}
    - {trunk_rate: 0.0001}

13_task_agnostic:
  target: fashion_products
  n_episodes: 1000

20_your_images:
  minutes: 10
  target: eurosat

21_beyond_the_papers:
  public_image_size: 224
  recipes: [{diffuse: false}, {choose_layers: false}, {middle_layers: false}, {whiten: false},
            {extractors: [dinov2]}, {extractors: [dino, resnet18]}]
  targets: [eurosat, crop_disease, isic, chestx, places, plantae, cars, cub]

30_speed:
  target: eurosat
  backbone: resnet18
  pretrained: true
  timed_methods: [ssl/simclr, sl, ssl/moco, ssl/byol, ssl/simsiam, msl/simclr, msl+/startup, msl+/dynamic_distillation]
  timed_steps: 50
  timed_episodes: 20
  small_sizes: [64, 84]
  episodic_backbone: resnet10
  episodic_size: 224
  competitor_size: 224
  episodic: {all: {episodes_per_step: 4}}
