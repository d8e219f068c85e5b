"""What is installed in PostgreSQL to log a table's changes, and how to tell whether it is all there.

Statement triggers log the keys of the changed rows, one entry for each statement. An entry without keys means
"read everything". Whatever goes wrong in a trigger must not fail the write that fired it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from likewise.databases.describe import TableName, quote

MOST_LOGGED = 10_000
NOT_LOGGED = "not logged"
_EVENTS = {
    "insert": "INSERT ON {} REFERENCING NEW TABLE n FOR EACH STATEMENT",
    "update": "UPDATE ON {} REFERENCING OLD TABLE o NEW TABLE n FOR EACH STATEMENT",
    "delete": "DELETE ON {} REFERENCING OLD TABLE o FOR EACH STATEMENT",
    "truncate": "TRUNCATE ON {} FOR EACH STATEMENT",
    # A subscription fires no statement triggers.
    "replica": "INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW",
}
BEGIN = "BEGIN;\nSET LOCAL lock_timeout = '200ms';\nDO $$ BEGIN PERFORM pg_advisory_xact_lock(7236837); END $$;\n"
"""Writers queue behind a wait for the table's lock, so it is short. Those who install or remove take turns."""

# A statement trigger fires only on the table that the statement names, which may be a partition or an ancestor.
# A row's `xmin` gives away a change to the catalog even after it was undone. A restored copy has a new start time.
# Recovery from a crash empties unlogged tables and may undo commits. It can keep that time, but resets the statistics.
STATE = """
WITH RECURSIVE below(oid) AS (
    SELECT to_regclass($1)::oid UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid
), family(oid) AS (
    SELECT oid FROM below UNION SELECT inhparent FROM pg_inherits JOIN family ON inhrelid = family.oid
), remote(oid) AS (
    SELECT ftrelid FROM pg_foreign_table UNION SELECT inhparent FROM pg_inherits JOIN remote ON inhrelid = remote.oid
), tables AS (
    SELECT c.oid, relkind, relname, relnamespace,
        concat_ws('|', c.oid, relfilenode, c.xmin,
            ARRAY(SELECT (attnum, a.xmin) FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
            ARRAY(SELECT (g.oid, g.xmin) FROM pg_trigger g WHERE tgrelid = c.oid AND starts_with(tgname, $4)
                  ORDER BY g.oid),
            ARRAY(SELECT (e.oid, e.xmin) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                  JOIN pg_enum e ON enumtypid IN (t.oid, typelem, typbasetype)
                  WHERE attrelid = c.oid AND attnum > 0 ORDER BY e.oid),
            ARRAY(SELECT (p.oid, p.xmin) FROM pg_policy p WHERE polrelid = c.oid ORDER BY p.oid)) AS mark
    FROM pg_class c WHERE c.oid = ANY (ARRAY(SELECT oid FROM family) || to_regclass($2)::oid)
)
SELECT pg_current_snapshot() AS snapshot, pg_is_in_recovery() AS standby, to_regclass($2) IS NOT NULL AS has_log,
    to_regnamespace('likewise') IS NOT NULL AS has_schema, current_user AS role,
    (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure($3)) AS body,
    EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (SELECT oid FROM family)) AS subscribed,
    EXISTS (SELECT FROM family JOIN remote USING (oid)) AS has_foreign,
    md5(concat(extract(epoch FROM pg_postmaster_start_time()),
        (SELECT xmin FROM pg_proc WHERE oid = to_regprocedure($3)), string_agg(mark, ',' ORDER BY oid)))
        || concat(extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())) AS fingerprint,
    array_agg(oid) AS oids, row_security_active(to_regclass($1)) AS row_security,
    json_agg(json_build_array(relnamespace::regnamespace::text || '.' || quote_ident(relname), relkind,
        (SELECT json_object_agg(tgname, tgenabled) FROM pg_trigger WHERE tgrelid = tables.oid)) ORDER BY oid)
        FILTER (WHERE oid IS DISTINCT FROM to_regclass($2)::oid) AS tables
FROM tables
"""

INSTALLED = """
SELECT ARRAY(SELECT DISTINCT tag FROM (
        SELECT substring(relname FROM '^log_([0-9a-f]+_[0-9a-f]+)$') FROM pg_class WHERE relnamespace = n.oid
        UNION SELECT substring(proname FROM '^(?:capture|prune)_(.*)') FROM pg_proc WHERE pronamespace = n.oid
    ) found(tag) WHERE tag IS NOT NULL) AS tags,
    has_database_privilege(current_database(), 'CREATE') AND pg_has_role(nspowner, 'USAGE') AS owns_schema
FROM pg_namespace n WHERE nspname = 'likewise'
"""


@dataclass(frozen=True)
class Triggers:
    table: TableName
    key: Sequence[str]

    @property
    def tag(self) -> str:
        return self.table.tag(self.key)

    @property
    def log(self) -> str:
        return f"likewise.log_{self.tag}"

    @property
    def channel(self) -> str:
        return f"likewise_{self.tag}"

    @property
    def capture(self) -> str:
        return f"likewise.capture_{self.tag}()"

    @property
    def prune(self) -> str:
        return f"likewise.prune_{self.tag}()"

    @property
    def state_arguments(self) -> tuple[str, ...]:
        return self.table.quoted, self.log, self.capture, self.channel

    def unseen(self, xmax: int, running: Sequence[int]) -> str:
        """The log's entries that a snapshot did not see, for a FROM clause."""
        return (
            f"(SELECT * FROM {self.log} WHERE xid >= '{xmax:d}' OR xid = ANY ('{{{','.join(map(str, running))}}}')) l"
        )

    def repairs(self, state: Any, notify: bool | None = None) -> list[str]:
        """The statements that make what is missing, given a row of `STATE`. By default, NOTIFY stays as it is."""
        statements = [] if state["has_schema"] else ["CREATE SCHEMA IF NOT EXISTS likewise"]
        if not state["has_log"]:
            statements += self._log()
        # A function that another version of Likewise wrote stays, since replacing it may take a DBA.
        if state["body"] is None or notify not in (None, f"NOTIFY {self.channel}" in state["body"]):
            statements += self._functions(self._body(notify is not False))
        for table, kind, enabled in json.loads(state["tables"] or "[]"):
            for event, when in _EVENTS.items():
                name, mode = f"{self.channel}_{event}", "REPLICA" if event == "replica" else "ALWAYS"
                if event == "replica" and not (state["subscribed"] and kind == "r"):
                    continue
                if name not in (enabled or {}):
                    statements.append(
                        f"CREATE TRIGGER {name} AFTER {when.format(table)}\n  EXECUTE FUNCTION {self.capture}"
                    )
                if (enabled or {}).get(name) != mode[0]:
                    statements.append(f"ALTER TABLE {table} ENABLE {mode} TRIGGER {name}")
        return statements

    def install(self, state: Any, notify: bool) -> list[str]:
        """The statements that make everything."""
        bare = [[table, kind, None] for table, kind, _ in json.loads(state["tables"])]
        return self.repairs({**state, "has_schema": False, "tables": json.dumps(bare)}, notify)

    def grants(self, role: str) -> list[str]:
        return [
            f"GRANT USAGE ON SCHEMA likewise TO {quote(role)}",
            f"GRANT SELECT ON {self.log} TO {quote(role)}",
            f"GRANT EXECUTE ON FUNCTION {self.prune} TO {quote(role)}",
        ]

    def _log(self) -> list[str]:
        return [
            f"CREATE TABLE {self.log} (xid xid8 NOT NULL DEFAULT pg_current_xact_id(),\n"
            "  at timestamptz NOT NULL DEFAULT now(), keys jsonb, pruned_to xid8)",
            f"CREATE INDEX ON {self.log} (xid)",
            f"CREATE INDEX ON {self.log} (at)",
            # Otherwise a publication of all tables would make pruning fail.
            f"ALTER TABLE {self.log} REPLICA IDENTITY FULL",
            f"COMMENT ON TABLE {self.log} IS {_literal(f'The changed keys of {self.table}, for Likewise')}",
        ]

    def _functions(self, body: str) -> list[str]:
        guarded = "SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s'"
        prune = f"""
  WITH gone AS (
    DELETE FROM {self.log} WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM {self.log}
      WHERE at < now() - interval '1 day' AND xid < pg_snapshot_xmin(pg_current_snapshot())
      ORDER BY at LIMIT 5000 FOR UPDATE SKIP LOCKED))
    RETURNING xid)
  INSERT INTO {self.log} (pruned_to) SELECT xid FROM gone ORDER BY xid DESC LIMIT 1
"""
        return [
            f"CREATE OR REPLACE FUNCTION {self.prune} RETURNS void LANGUAGE sql\n  {guarded} AS {_literal(prune)}",
            f"CREATE OR REPLACE FUNCTION {self.capture} RETURNS trigger LANGUAGE plpgsql\n"
            f"  {guarded} SET extra_float_digits = 1 AS {_literal(body)}",
            f"REVOKE ALL ON FUNCTION {self.capture}, {self.prune} FROM PUBLIC",
        ]

    def _body(self, notify: bool) -> str:
        def keys(row: str) -> str:
            # Under names of our own, which no variable of the function can be mistaken for.
            return ", ".join(f"{row}.{quote(name)} AS k{at}" for at, name in enumerate(self.key))

        def gather(rows: str, most: int = MOST_LOGGED) -> str:
            return (
                f"SELECT CASE WHEN count(*) <= {most} THEN coalesce(jsonb_agg(r), '[]') END INTO changed\n"
                f"        FROM ({rows} LIMIT {most + 1}) r;"
            )

        old, new = f"SELECT {keys('o')} FROM o", f"SELECT {keys('n')} FROM n"
        replicated = (
            f"SELECT {keys('OLD')} WHERE TG_OP <> 'INSERT' UNION ALL SELECT {keys('NEW')} WHERE TG_OP <> 'DELETE'"
        )
        # A full queue fails at COMMIT, and NOTIFY fails PREPARE TRANSACTION: both beyond any handler.
        may_notify = "current_setting('max_prepared_transactions') = '0' AND pg_notification_queue_usage() < 0.5"
        wake = f"""
    IF {may_notify} THEN
      NOTIFY {self.channel};
    END IF;"""
        # Pruning here bounds the log when no service does. In a serializable writer it would cause failures.
        return f"""
DECLARE changed jsonb;
BEGIN
  BEGIN
    IF TG_LEVEL = 'ROW' THEN
      {gather(replicated)}
    ELSIF TG_OP = 'INSERT' THEN
      {gather(new)}
    ELSIF TG_OP = 'DELETE' THEN
      {gather(old)}
    ELSIF TG_OP = 'UPDATE' THEN
      {gather(f"{old} UNION ALL {new}", 2 * MOST_LOGGED)}
    END IF;
  EXCEPTION WHEN OTHERS THEN changed := NULL;
  END;
  IF changed = '[]' THEN RETURN NULL; END IF;
  BEGIN
    INSERT INTO {self.log} (keys) VALUES (changed);{wake if notify else ""}
  EXCEPTION WHEN OTHERS THEN RAISE WARNING 'likewise: change not logged: %', SQLERRM;
    IF {may_notify} THEN
      PERFORM pg_notify('{self.channel}', '{NOT_LOGGED}');
    END IF;
  END;
  IF random() < 0.001 AND current_setting('transaction_isolation') <> 'serializable' THEN
    BEGIN PERFORM {self.prune}; EXCEPTION WHEN OTHERS THEN NULL; END;
  END IF;
  RETURN NULL;
END
"""


def removal(tag: str) -> list[str]:
    """Dropping the function drops its triggers, also on tables that were renamed or detached since."""
    return [
        f"DROP FUNCTION IF EXISTS likewise.capture_{tag}(), likewise.prune_{tag}() CASCADE",
        f"DROP TABLE IF EXISTS likewise.log_{tag}",
    ]


def _literal(text: str) -> str:
    mark = "$text$"
    while mark[:-1] in text:
        mark = f"{mark[:-1]}_$"
    return f"{mark}{text}{mark}"
