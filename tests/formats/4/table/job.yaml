# samples: 39be18f9e81977fc6bbc87eb2651420a-38d0d26b1893f2eb686f06fa4375dd2a
name: job
data:
  test: /elsewhere/test.csv
  label: class
  blocks: null
  broad: null
  label_case: null
  decimal: null
  train: /elsewhere/train.csv
  group: null
  features: [red, nir, swir]
  max_samples: null
model: svm,lssvm,rvm,random_forest,cart
space:
- model: svm
  kernel: [poly]
  C: {low: 0.125, high: 128.0, log: true}
  gamma: {low: 0.020833333333333332, high: 0.3333333333333333, log: true}
  degree: [2, 3]
  coef0: [1.0]
  weighting: [none, learned, sharp, whitened]
- model: lssvm
  kernel: [rbf]
  C: {low: 0.5, high: 2048.0, log: true}
  gamma: {low: 0.005208333333333333, high: 5.333333333333333, log: true}
  weighting: [none, learned, sharp, whitened]
- model: rvm
  kernel: [rbf]
  gamma: {low: 0.010416666666666666, high: 2.6666666666666665, log: true}
  weighting: [none, learned, sharp, whitened]
- model: random_forest
  n_estimators: [5]
  max_features: {low: 1, high: 3, log: true}
  min_samples_leaf: {low: 1, high: 8, log: true}
- model: cart
  criterion: [gini, entropy]
  min_samples_leaf: {low: 1, high: 32, log: true}
  ccp_alpha: {low: 1.0e-05, high: 0.03, log: true}
preprocessing: [standardise, weights]
vote: 3
feature_groups: {}
strategies:
  random: {batch: 16}
budget: 2
metric: accuracy
folds: 5
seed: 0
repeats: 1
timeout: null
