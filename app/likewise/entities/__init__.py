"""Lasting ids for the things that an index's rows stand for."""
