"""Checkpoints, variable scopes and optimizers."""
