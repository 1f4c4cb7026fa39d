"""What a job leaves behind: its record, its folder and its models."""
