"""Search spaces, strategies, and the one loop that runs them."""
