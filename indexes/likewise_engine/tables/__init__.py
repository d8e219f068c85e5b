"""Cells in flat arrays: their equality, keys and postings."""
