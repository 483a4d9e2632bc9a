"""Post-processing of detections."""
