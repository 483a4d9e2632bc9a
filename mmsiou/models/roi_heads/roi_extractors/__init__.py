"""RoI feature extractors."""
