"""What is computed from the bands of a scene."""
