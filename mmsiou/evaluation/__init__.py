"""Scores detections, and writes DOTA submissions.

Only `metrics` and `data_samples` import torch and the OpenMMLab stack.
"""
