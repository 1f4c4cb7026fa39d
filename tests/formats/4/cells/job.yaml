# samples: 30d21f2a00783d5d1b26fb86d9e25b06-e1cca92b1876eb487d7cceff3155fe5d
name: job
data: null
model: svm
space:
- kernel: [rbf]
  C: {low: 1.0, high: 512.0, log: true}
  gamma: {low: 0.005208333333333333, high: 5.333333333333333, log: true}
  weighting: [none, learned, sharp, whitened]
- kernel: [exponential]
  C: {low: 2.0, high: 512.0, log: true}
  gamma: {low: 0.07216878364870323, high: 2.3094010767585034, log: true}
  weighting: [none, learned, sharp, whitened]
- kernel: [laplacian]
  C: {low: 1.0, high: 256.0, log: true}
  gamma: {low: 0.08333333333333333, high: 2.6666666666666665, log: true}
  weighting: [none, learned, sharp, whitened]
preprocessing: [standardise, weights]
vote: 7
feature_groups: {}
strategies:
  random: {batch: 16}
budget: 2
metric: accuracy
folds: 5
seed: 0
repeats: 1
timeout: null
