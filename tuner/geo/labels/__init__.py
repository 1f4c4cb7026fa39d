"""Polygons, points and label rasters as labelled pixels of a grid."""
