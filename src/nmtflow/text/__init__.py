"""Tokenizing, truecasing, filtering and subwords, and the way back."""
