"""Where the service's state is kept, SQLite or PostgreSQL, and how its processes take turns with it."""
