"""The steps between samples and a model, which are fitted inside each fold."""
