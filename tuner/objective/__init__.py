"""Searching for the best setting of any function: `optimize`, and `Search` for ask and tell."""
