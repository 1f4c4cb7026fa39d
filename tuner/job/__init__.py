"""A job: its schema, and the pipeline from samples to a result."""
