"""`likewise triggers`: for the DBA of a table whose triggers the service may not install."""

import asyncio
import sys

from likewise.config.settings import Settings
from likewise.databases.connect import Databases
from likewise.databases.describe import describe, find_table, locate_columns
from likewise.databases.errors import Unusable
from likewise.options import Keyed, parse_options
from likewise.sources.dialects import installer


def triggers(settings: Settings, action: str, connection: str, table: str, key: str | None, no_notify: bool) -> None:
    database = Databases(settings.connections)[connection]
    dialect = installer(database)
    if action == "remove":
        name = database.run(lambda link: find_table(link, database, table))
        removed = asyncio.run(dialect.remove(database, name.tag()))
        print(f"Removed the triggers and log of {name}" if removed else f"{name} has no triggers", file=sys.stderr)
        return
    found = database.run(lambda link: describe(link, database, table))
    if found.is_view:
        raise Unusable(f"{str(found.name)!r} is not a plain table, so it cannot have triggers. Use `sync: poll`.")
    names = parse_options(Keyed, [("key", key)], {"columns": found.columns[:1]}).key if key else found.primary_key
    if not names:
        raise Unusable("The table has no primary key. Give the index's key as --key.")
    print(
        asyncio.run(dialect.script(database, found.name, locate_columns(names, found.columns), not no_notify)), end=""
    )
