"""The step that a GPU trial runs: a few updates of an experiment's model, on made-up text."""
