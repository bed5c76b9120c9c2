# The workflow's environment, for sites that want conda. docs/gpus.md has the commands.
name: nmtflow
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r workflow.txt
