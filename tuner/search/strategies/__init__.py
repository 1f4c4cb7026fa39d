"""The built-in strategies. Each imports its library only when it is used."""
