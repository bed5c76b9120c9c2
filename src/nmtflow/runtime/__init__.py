"""The code that runs inside every job: the step runner, the usage meter and atomic writes.

The trainer's Python imports this package too, and has few of the workflow's libraries.
"""
