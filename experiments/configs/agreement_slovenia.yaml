# Sentinel-2 NDVI in Slovenia, whose reference covers every pixel and so gives its homogeneity.
data:
  image: $TUNER_DATA/slovenia_s2_ndvi/ndvi.tif
  mask: $TUNER_DATA/slovenia_s2_ndvi/cloud_mask.tif
  labels: $TUNER_DATA/slovenia_s2_ndvi/lulc.tif
  legend: slovenia.csv
period: 31  # its dates are too few for 16 days
ancillary: []
points: 4000  # so that the few where the maps disagree can fill a support set
further: 6000
