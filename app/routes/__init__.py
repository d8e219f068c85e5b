"""HTTP: one module for each resource. A route only translates."""
