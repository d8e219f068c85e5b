"""Exact and fuzzy joins."""
