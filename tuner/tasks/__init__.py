"""What is to be predicted, and so how samples are split, scored and tested."""
