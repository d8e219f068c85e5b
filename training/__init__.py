"""Makes the data for the matching model, and trains it."""
