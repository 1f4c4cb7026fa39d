# samples: 7e0105fde7e2378ed64ee0488f5951fe-d12987b2a13f3b8187598f9de4f31e04
name: job
data:
  test: /elsewhere/reference.tif
  label: class
  blocks: null
  broad: null
  label_case: null
  decimal: null
  nodata: null
  mask_values: []
  mask_bits: []
  image: [/elsewhere/scene.tif]
  mask: []
  dates: null
  features: [bands]
  labels: /elsewhere/labels.tif
  crs: null
  legend: null
  ignore: null
  shrink: null
  group: null
  split: polygon
  max_samples: 90
  test_label: null
  test_image: []
  test_mask: []
model: svm
space:
- kernel: [rbf]
  C: {low: 1.0, high: 512.0, log: true}
  gamma: {low: 0.00390625, high: 4.0, log: true}
  window: [1, 3, 11]
  weighting: [none, learned, sharp, whitened]
- kernel: [exponential]
  C: {low: 2.0, high: 512.0, log: true}
  gamma: {low: 0.0625, high: 2.0, log: true}
  window: [1, 3, 11]
  weighting: [none, learned, sharp, whitened]
- kernel: [laplacian]
  C: {low: 1.0, high: 256.0, log: true}
  gamma: {low: 0.0625, high: 2.0, log: true}
  window: [1, 3, 11]
  weighting: [none, learned, sharp, whitened]
preprocessing: [standardise, weights]
vote: 7
context: [means, smoothing]
feature_groups: {}
strategies:
  grid: {}
budget: 36
metric: accuracy
folds: 5
seed: 1
repeats: 1
timeout: null
