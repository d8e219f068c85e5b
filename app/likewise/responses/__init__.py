"""HTTP responses that jobs keep too."""
