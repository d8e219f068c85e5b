"""One module for each resource. A route only translates."""
