"""Each module times one job beside its peers, and prints Markdown tables."""
