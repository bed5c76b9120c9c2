"""Scores the pairs of a corpus, with a sentence encoder or with the user's own command."""
