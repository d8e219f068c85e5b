"""Exact lookups, fuzzy lookups and grouping."""
