"""Likewise in the caller's process: the Python API, and what it shares with commands and Spark."""
