"""Tests that a plug-in inherits."""
