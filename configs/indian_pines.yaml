# A hyperspectral scene and its label raster. 7 of the 16 classes have a single field, which a split
# by field could never hold out; blocks cut the larger fields, so that more classes are assessed.
name: indian-pines
data:
  example: indian_pines
  blocks: 16px
  features:
    - gaussian: {window: 5}
space: {kernel: rbf}
strategies: [grid, optuna]
budget: 16
