"""Model families: what can be tuned, and how it is trained and stored."""
