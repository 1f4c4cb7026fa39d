# samples: 4a34bde07c434e0ab38ae15002e3a284
name: job
data:
  test: null
  label: height
  blocks: null
  broad: null
  label_case: null
  decimal: null
  train: /elsewhere/heights.csv
  group: null
  features: [soil, slope]
  max_samples: null
task: regression
model: svm,cart,sklearn.linear_model.Ridge
space:
- model: svm
  kernel: [linear]
  C: {low: 0.0078125, high: 2.0, log: true}
  epsilon: {low: 0.015625, high: 0.5, log: true}
- model: svm
  kernel: [rbf]
  C: {low: 0.25, high: 64.0, log: true}
  gamma: {low: 0.0078125, high: 8.0, log: true}
  epsilon: {low: 0.015625, high: 0.5, log: true}
- model: svm
  kernel: [poly]
  C: {low: 0.03125, high: 8.0, log: true}
  gamma: {low: 0.03125, high: 0.5, log: true}
  degree: [2, 3]
  coef0: [1.0]
  epsilon: {low: 0.015625, high: 0.5, log: true}
- model: svm
  kernel: [sigmoid]
  C: {low: 0.5, high: 128.0, log: true}
  gamma: {low: 0.0078125, high: 0.125, log: true}
  coef0: [-1.0]
  epsilon: {low: 0.015625, high: 0.5, log: true}
- model: cart
  min_samples_leaf: {low: 1, high: 64, log: true}
- model: sklearn.linear_model.Ridge
  alpha: [0.1]
preprocessing: [standardise]
vote: 2
feature_groups: {}
strategies:
  random: {batch: 16}
budget: 2
metric: rmse
folds: 2
seed: 0
repeats: 1
timeout: null
