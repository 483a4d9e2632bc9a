"""Annotations, rasters, georeferences, directory layouts and result files."""
