"""Atomic files, validation, configs, logging and the environment."""
