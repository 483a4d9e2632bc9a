"""Cuts scenes into tiles, and merges the detections of tiles into those of scenes."""
