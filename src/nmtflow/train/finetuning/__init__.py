"""Starting from another model, which is called the parent. docs/finetuning.md is its manual.

`data` and `architecture` also run in the trainer's environment.
"""
