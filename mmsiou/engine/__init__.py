"""The runner, its hooks and optimizer wrapper, checkpoints, and the checks before training."""
