"""The training loop, with its data order, checkpoints and processes.

This package uses torch, but no translation toolkit: `backend.py` says what it needs from one, and
`backends/` supplies that. `launch` and `mix` run in the workflow's environment. The rest runs in
the trainer's environment, which has none of the workflow's libraries.

An "update" is one step of the optimizer. Stored files, options and messages call its number `step`.
"""
