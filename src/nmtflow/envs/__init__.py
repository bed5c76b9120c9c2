"""Building and entering the Python environments in which the trainer runs."""
