"""The service and the command line around the matching engine."""

__version__ = "0.1.0"
