"""Invents labelled tables of many kinds, sizes and degrees of dirt."""
