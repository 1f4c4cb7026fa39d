"""Each paper's findings, judged on the tables of our study."""
