# The default job, in which four strategies search kernels and feature weights, on Landsat samples.
name: demo
data: {example: statlog_landsat}
