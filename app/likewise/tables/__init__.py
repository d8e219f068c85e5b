"""Rows in memory, and the names of their columns."""
