"""Corpora and test sets by their public names, from the catalogues of mtdata and sacreBLEU."""
