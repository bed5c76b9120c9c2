"""The metric COMET, as the library `unbabel-comet` computes it.

`model` finds a model where the command is typed. `score` is the step, which runs in COMET's own
environment. Only `predictor` imports the library.
"""
