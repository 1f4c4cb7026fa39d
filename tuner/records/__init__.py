"""What jobs and comparisons find, as plain records."""
