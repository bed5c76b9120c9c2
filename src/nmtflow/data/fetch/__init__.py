"""Finds the files that the config names, and downloads those that it names by a URL or an id."""
