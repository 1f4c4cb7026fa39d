# Four strategies search all four kernels, over their default ranges, on real Landsat samples.
name: demo
data: {example: statlog_landsat}
space:
  kernel: [linear, rbf, poly, sigmoid]
strategies: [grid, ga, pso, optuna]
budget: 48
folds: 5
seed: 0
