"""Calls whose request and answer are kept on disk: those that run in the background, and those that may be retried."""
