"""Compiling kernels, and running them on every core."""
