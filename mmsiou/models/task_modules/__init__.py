"""Anchors, box coding, label assignment, sampling and training targets."""
