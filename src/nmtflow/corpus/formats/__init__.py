"""One reader for each format. Each yields blocks of pairs as the file has them."""
