"""All that is tried before the queue, the GPU trial, and advice on the settings."""
