"""This package turns the user's files into cleaned, shuffled train, dev and test text."""
