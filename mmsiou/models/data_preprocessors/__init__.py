"""Image normalization, padding and batching."""
