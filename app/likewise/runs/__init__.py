"""Stored runs: files that are kept with their options, and whose results follow the decisions made since."""
