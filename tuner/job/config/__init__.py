"""A job's keys, and reading them from a file, a mapping or options."""
