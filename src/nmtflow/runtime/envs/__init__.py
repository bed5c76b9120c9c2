"""Builds the Python environments in which the trainer runs."""
