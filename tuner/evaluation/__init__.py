"""Splits, and the scoring of settings on them."""
