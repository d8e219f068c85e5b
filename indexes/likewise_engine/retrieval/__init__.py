"""Finding an input's candidates."""
