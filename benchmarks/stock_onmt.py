"""Runs stock `onmt_train` in the trainer's Python."""

import trainer_runs  # noqa: F401 (this puts nmtflow on the path)

import nmtflow.train.backends.opennmt  # noqa: F401 (OpenNMT-py needs this to start in that environment)

if __name__ == "__main__":
    from onmt.bin.train import main

    main()
