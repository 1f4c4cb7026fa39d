"""Published studies, rebuilt on tuner's public names."""
