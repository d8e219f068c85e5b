"""Two rows, compared."""
