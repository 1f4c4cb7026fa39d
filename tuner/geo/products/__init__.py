"""Imagery as its makers deliver it, read into one description of each band."""
