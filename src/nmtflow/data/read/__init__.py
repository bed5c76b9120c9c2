"""The readers: from the user's files, in any format, to blocks of pairs."""
