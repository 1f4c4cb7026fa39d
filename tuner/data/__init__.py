"""Labelled samples, and the tables that they come from."""
