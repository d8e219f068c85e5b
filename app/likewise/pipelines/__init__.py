"""Stored chains of steps that resolve each input row to one entity."""
