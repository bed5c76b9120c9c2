"""This package translates the held-out sets, and scores and compares the translations."""
