"""The way from each released version of the service's tables to the next, run by Alembic.

To change the tables, add a module to `versions/`, name it in `HEAD`, and make the same change in `state/schema.py`.
A released migration is never edited, and imports nothing from Likewise.
"""

from pathlib import Path

from sqlalchemy import Connection, inspect

from likewise.errors import CannotStart

HEAD = "10"


def migrate(connection: Connection) -> None:
    """Create the tables or bring them up to date, within the caller's transaction."""
    tables = inspect(connection).get_table_names()
    # Up to 0.2.0, the version was in a table of our own.
    kept_in = next((name for name in ("alembic_version", "schema_version") if name in tables), None)
    found = kept_in and str(connection.exec_driver_sql(f"SELECT * FROM {kept_in}").scalar_one())
    if found == HEAD:
        return
    # Most starts need no migration, and so do without these imports.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    if found and found not in {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}:
        raise CannotStart(
            f"The data was written by a newer Likewise (schema version {found}; this one reads up to {HEAD}). "
            "Upgrade Likewise, or use another data directory or database."
        )
    if found:
        command.stamp(config, found)
    command.upgrade(config, HEAD)
