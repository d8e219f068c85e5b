"""Remembered decisions: what people said an input is, or is not."""
