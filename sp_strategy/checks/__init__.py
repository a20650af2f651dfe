"""Checks that users can run on their own code."""
