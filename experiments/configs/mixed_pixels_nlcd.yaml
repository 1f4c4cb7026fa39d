# A real NLCD extract of southern New England. No scene comes with it, so its spectra are stand-ins.
map: $TUNER_DATA/nlcd_new_england/nlcd.tif
