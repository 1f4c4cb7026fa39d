"""Helpers that every package uses. Nothing here is public."""
