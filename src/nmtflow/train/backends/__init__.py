"""The toolkits that the trainer can train with, one package each.

Each has a class that follows `nmtflow.train.backend.Backend`, and a line in that module's table.
They run only in the trainer's environment.
"""
