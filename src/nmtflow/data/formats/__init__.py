"""This package has one reader for each format. Each yields the pairs as the file has them."""
