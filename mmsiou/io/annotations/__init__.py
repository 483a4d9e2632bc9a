"""Label files: one module per format, and `reader`, which detects the format."""
