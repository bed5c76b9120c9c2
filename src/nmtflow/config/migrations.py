"""Brings what earlier releases stored up to today's form. No other module knows of them.

Each function takes a stored value as it was read, and returns what today's release would have
stored. None writes to the user's files. The trainer's Python imports this module too, so it needs
only the standard library and YAML.
"""

# Model folders


# Trainings


# Ledgers, usage and the history


# Data and scores


# Projects
