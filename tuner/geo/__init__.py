"""Scenes, labels on the ground, and maps. GDAL is loaded only by the modules that open files."""
