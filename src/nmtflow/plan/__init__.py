"""A checked config and what follows from it: experiments, their digests and their requests."""
