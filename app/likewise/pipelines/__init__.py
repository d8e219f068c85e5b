"""Stored chains of steps that give each input row its key."""
