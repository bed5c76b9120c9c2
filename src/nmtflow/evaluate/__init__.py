"""Translating the held-out sets, and scoring the translations."""
