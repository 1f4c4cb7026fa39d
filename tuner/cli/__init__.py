"""The `tuner` command. Its modules import the rest late, so that --help answers at once."""
