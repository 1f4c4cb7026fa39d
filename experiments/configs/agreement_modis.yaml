# Six years of MODIS NDVI in Mato Grosso. Pixels whose class changed between years are left out.
data:
  image: [$TUNER_DATA/modis_lucc_mt/ndvi.tif, $TUNER_DATA/modis_lucc_mt/mir.tif]
  dates: $TUNER_DATA/modis_lucc_mt/timeline.txt
  labels: $TUNER_DATA/modis_lucc_mt/samples.csv
# No climate layers come with it, so the mid-infrared's mean and deviation stand in.
ancillary:
  - periods: {bands: 2, every: year, statistics: [mean, std]}
