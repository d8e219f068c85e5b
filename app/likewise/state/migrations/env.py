"""Alembic runs this for each command."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
