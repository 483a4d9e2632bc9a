"""The assignment report, threshold calibration, NMS tuning and the paper's experiments."""
