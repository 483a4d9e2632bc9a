"""Anchor heads."""
