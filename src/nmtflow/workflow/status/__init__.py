"""`nmtflow status`: each step's state, why it waits or failed, and what to do."""
