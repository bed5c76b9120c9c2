"""From the files that users have to cleaned, shuffled train, dev and test text."""
