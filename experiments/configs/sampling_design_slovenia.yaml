# Sentinel-2 NDVI in Slovenia. It has no other bands, so the composites have 1 and 12 features.
data:
  image: $TUNER_DATA/slovenia_s2_ndvi/ndvi.tif
  mask: $TUNER_DATA/slovenia_s2_ndvi/cloud_mask.tif
  labels: $TUNER_DATA/slovenia_s2_ndvi/lulc.tif
  legend: slovenia.csv
indices: []
layers: [1]
repeats: 20
