"""Box heads: classification and regression of RoI features."""
