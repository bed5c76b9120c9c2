"""From the pairs of the corpora to train, dev and test: inspecting, filtering and splitting."""
