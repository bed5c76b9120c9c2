"""Scores and compares translations, and writes the report."""
