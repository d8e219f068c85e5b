"""From features to odds."""
