# samples: 1a57c7b061ce452539c07e1ff3873327
name: job
data:
  test: null
  label: class
  blocks: null
  broad: null
  label_case: null
  decimal: null
  nodata: null
  mask_values: []
  mask_bits: []
  image: [/elsewhere/series.tif]
  mask: []
  dates: null
  features:
  - {twice: 2 * ndvi}
  labels: /elsewhere/labels.geojson
  crs: null
  legend: null
  ignore: null
  shrink: null
  group: null
  split: polygon
  max_samples: 60
  test_label: null
  test_image: []
  test_mask: []
model: svm
space:
- kernel: [linear]
  C: {low: 0.0078125, high: 8.0, log: true}
- kernel: [rbf]
  C: {low: 0.5, high: 2048.0, log: true}
  gamma: {low: 0.0008680555555555555, high: 0.8888888888888888, log: true}
- kernel: [poly]
  C: {low: 0.125, high: 128.0, log: true}
  gamma: {low: 0.003472222222222222, high: 0.05555555555555555, log: true}
  degree: [2, 3]
  coef0: [1.0]
- kernel: [sigmoid]
  C: {low: 2.0, high: 2048.0, log: true}
  gamma: {low: 0.0008680555555555555, high: 0.013888888888888888, log: true}
  coef0: [-1.0]
feature_groups: {}
strategies:
  grid: {}
budget: 2
metric: accuracy
folds: 5
seed: 0
repeats: 1
timeout: null
