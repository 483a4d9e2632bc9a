"""Synthetic scenes for the demos and tests. A seed determines their pixels and labels."""
