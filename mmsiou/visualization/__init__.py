"""Draws boxes on images, and plots charts."""
