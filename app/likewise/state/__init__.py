"""The service's own database, SQLite or PostgreSQL, and its locks."""
