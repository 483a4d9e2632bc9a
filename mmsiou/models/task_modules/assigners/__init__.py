"""Label assignment by constrained-SIoU."""
