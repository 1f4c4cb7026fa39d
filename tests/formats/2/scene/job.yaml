# samples: 524424e3e4d469c689caafa015c67469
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
  image: [/elsewhere/scene.tif]
  mask: []
  dates: null
  features:
  - bands
  - ndvi: {red: 3, nir: 4}
  - {pca: 2}
  - {gaussian: 4}
  - {glcm: 4}
  labels: /elsewhere/labels.tif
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
- kernel: [rbf]
  C: {low: 0.5, high: 2048.0, log: true}
  gamma: {low: 0.001201923076923077, high: 1.2307692307692308, log: true}
feature_groups: {}
strategies:
  grid: {}
budget: 2
metric: accuracy
folds: 5
seed: 0
repeats: 1
timeout: null
