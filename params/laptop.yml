# The benchmark sets on two cores: small images and short training, and the paper's exact protocol wherever no
# training is needed. The budget goes to four targets, two from each similarity group.
sources: {mini_imagenet: resnet10}
targets: [eurosat, crop_disease, miniplaces, cub]
methods: [simclr]
partial: true
n_episodes: 600
fewer_queries: {chestx: 7}  # so that a small copy can fill an episode

image_size: 64
budget: 100000
batch_size: 64
# Runs of under 2,000 steps learn more with a lower rate and later drops than the paper's.
# Both were chosen on the miniImageNet validation classes.
overrides:
  all: {milestones: [0.8, 0.95]}
  sl: {learning_rate: 0.02}
  simclr: {learning_rate: 0.02}
  msl: {learning_rate: 0.02}
  startup: {learning_rate: 0.02}  # its own search for a rate would cost more than the budget
  target_sl: {learning_rate: 0.02, budget: 40000}

00_start_here:
  target: eurosat
  image_size: 64
  epochs: 3

01_datasets:
  targets: &all_targets [crop_disease, eurosat, isic, chestx, miniplaces, flowers, cars_tseng, cub]
  same_domain: {mini_imagenet: mini_imagenet_test}

02_sl_vs_ssl:
  public_backbones: [resnet18, resnet50]
  many_shots: [20, 50]
  unlabeled_ratios: [0.05, 0.2]

03_similarity_and_difficulty:
  targets: *all_targets
  focus_targets: [eurosat, crop_disease, miniplaces, cub]
  extractors: [resnet18]
  similarity_images: 4000

04_mixed_and_two_stage:
  many_shots: [20]

05_ablations:
  budget: 40000
  targets: [eurosat]
  gammas: [0.125, 0.5, 0.875]
  gamma_sources: {mini_imagenet: resnet10}
  source_batch_targets: [eurosat]
  same_domain: {mini_imagenet: mini_imagenet_test}

# Every episodic method starts from one supervised trunk, and gets the same episodes, views, rates and budget.
source: mini_imagenet
validation: mini_imagenet_val
trunk: {budget: 400000, batch_size: 64, milestones: [0.8, 0.95]}
episodic:
  all: {augmentation: t3s, n_query: 3, episodes_per_step: 4, warm_up: 2000, halvings: 3,
        learning_rate: 0.001, trunk_rate: 0.0001, validations: 8, validation_episodes: 60}
  leo: {trunk_rate: 0}
  awgim: {trunk_rate: 0}
  gnn: &half_width {edge_width: 48}  # like the trunk
  lft_gnn: *half_width
  # These two run the adapted stages again for every test episode, so they adapt only the last.
  maml: {adapted_stages: 1, validations: 3, validation_episodes: 40}
  tadam: {adapted_stages: 1}
competitors: [baseline, baseline++, matchingnet, maml, protonet, relationnet, gnn, lft_gnn, metaoptnet, leo, lgm, tadam,
              feat, awgim, bf3s, infomax, rotation, jigsaw]

10_t3s_method:
  <<: &t3s {backbone: resnet10_half, budget: 20000, n_episodes: 1000}
  target: eurosat

11_t3s_results:
  <<: *t3s
  targets: &t3s_targets [cub_tseng, cars_tseng, miniplaces, eurosat]
  source_test: mini_imagenet_test

12_t3s_ablations:
  <<: *t3s
  targets: *t3s_targets
  readings:
    - {residual: false}
    - {residual: false, width: 256}
    - {kernel: 3}
    - {trunk_stages: 4, residual: false, width: 256}
    - {scale: 1}
    - {scale: 10, learned_scale: true}
    - {trunk_rate: 0.001}
    - {trunk_rate: 0}
    - {relative_distances: false}
    - {consistency: gaussian}
    - {own_weights: false}

13_task_agnostic:
  <<: *t3s
  target: fashion_products

20_your_images:
  minutes: 0.5
  target: eurosat

21_beyond_the_papers:
  public_image_size: 224
  recipes: [{diffuse: false}, {choose_layers: false}, {middle_layers: false}, {whiten: false},
            {extractors: [dinov2]}, {extractors: [dino, resnet18]}]
  targets: [eurosat, isic, crop_disease, cub, miniplaces, flowers]

30_speed:
  target: eurosat
  backbone: resnet18
  pretrained: true
  image_size: 224
  timed_methods: [ssl/simclr, sl, ssl/moco, ssl/byol, ssl/simsiam, msl/simclr, msl+/startup, msl+/dynamic_distillation]
  small_sizes: [64, 84]
  timed_steps: 2
  timed_episodes: 8
  episodic_size: 84
  competitor_size: 64
