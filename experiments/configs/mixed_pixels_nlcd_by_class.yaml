# The other reading of the paper's mixture model: one spectrum for each class in a coarse pixel.
map: $TUNER_DATA/nlcd_new_england/nlcd.tif
endmembers: class
