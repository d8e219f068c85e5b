"""A row becomes normalised words."""
