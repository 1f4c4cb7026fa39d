"""What is done with a finished result: maps, tables, features, comparisons and reports."""
