# The 48-point RBF grid of the open-pit mining study that docs/studies.md cites.
# For your own table, replace `data` with {train: train.csv, test: test.csv, label: class}.
name: rbf-grid
data: {example: statlog_landsat}
space:
  kernel: [rbf]
  C: [2^-3, 2^-1, 2^1, 2^3, 2^5, 2^7]
  gamma: [2^-11, 2^-9, 2^-7, 2^-5, 2^-3, 2^-1, 2^1, 2^3]
strategies: [grid]
folds: 5
seed: 0
