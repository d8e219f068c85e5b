"""Results as JSON or as tables."""
