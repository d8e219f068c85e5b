"""The command line. A command only translates."""
