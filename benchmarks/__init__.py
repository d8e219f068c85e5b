"""Measures Likewise and its peers side by side."""
