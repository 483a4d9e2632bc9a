"""Matching and average precision on arrays."""
