"""Data sets for training and testing (`registered`), and synthetic scenes (`synthetic`)."""
