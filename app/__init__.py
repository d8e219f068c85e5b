"""The service and the command line around the matching engine."""

__version__ = "0.2.0"
