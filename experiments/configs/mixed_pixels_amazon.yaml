# A Landsat 5 scene of Pará, whose own pixels are averaged in blocks: nothing is simulated.
data:
  image: $TUNER_DATA/amazon_landsat5/*_B?.TIF
  labels: $TUNER_DATA/amazon_landsat5/training_polygons.gpkg
scale: 255
endmembers: scene
repeats: 20
