"""The typed config: the one home of every key and default."""
