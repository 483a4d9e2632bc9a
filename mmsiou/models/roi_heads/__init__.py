"""Faster R-CNN's second stage."""
