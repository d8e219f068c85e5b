"""Bytes to tables and back, for HTTP and the command line alike."""
