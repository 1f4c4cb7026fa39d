"""`tuner serve`: jobs over HTTP, and its client."""
