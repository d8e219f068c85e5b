"""Indexes that follow a table in someone else's database."""
