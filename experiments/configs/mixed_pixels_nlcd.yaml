# A real NLCD extract of southern New England, 447 × 294 pixels once it is aggregated.
map: $TUNER_DATA/nlcd_new_england/nlcd.tif
