"""The commands of `nmtflow` that work on the project in the current folder."""
