"""The seam to OpenNMT-py, and the only code that imports it or torch.

`environment` and `launch` run in the workflow's environment. The rest runs in the trainer's, which
has none of the workflow's libraries.
"""
