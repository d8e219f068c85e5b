"""A warehouse in each kind of database, a dimension's feed over many nights, and a plain model of what it becomes."""

import random
from collections import Counter
from datetime import date, timedelta

KEYS = {
    "postgresql": "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "sqlite": "INTEGER PRIMARY KEY",
    "mysql": "int AUTO_INCREMENT PRIMARY KEY",
}
VALID = {"from": "valid_from", "to": "valid_to", "current": "is_current"}
VERSION = ("number", "email", "street", "valid_from", "valid_to", "is_current", "is_inferred")
_SETTINGS = {"write": "true", "change": "index_*,dim*,rejects", "queries_few": "SELECT 21 AS n WHERE 'a%' LIKE 'a%';"}


def connections(urls):
    """The settings that let a server write to these databases, and change the tables that tests name for themselves."""
    return {
        f"LIKEWISE_CONNECTIONS_{name}_{setting}".upper(): value
        for name, url in urls.items()
        for setting, value in {"url": url, **_SETTINGS}.items()
    }


def literal(value):
    return "NULL" if value is None else f"'{value}'"


def fill(sql, table, rows):
    sql(f"DELETE FROM {table}")
    if rows:
        values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
        sql(f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES {values}")


class Model:
    """The rules of `merge`, one member at a time."""

    def __init__(self):
        self.members = {}

    def infer(self, number):
        self.members.setdefault(number, [dict(zip(VERSION, (number, None, None, None, None, True, True), strict=True))])

    def merge(self, rows, day):
        """Gives how many rows have each outcome, and how many members end."""
        outcomes = Counter()
        for row in rows:
            outcomes["invalid" if "@" not in (row["email"] or "@") else self._merge(row, day)] += 1
        named = {row["number"] for row in rows}
        for number, (*_, last) in self.members.items():
            if number not in named and last["is_current"] and not last["is_inferred"]:
                last |= {"valid_to": day, "is_current": False}
                outcomes["expired"] += 1
        return outcomes

    def _merge(self, row, day):
        new = row | {"valid_from": day, "valid_to": None, "is_current": True, "is_inferred": False}
        if not (versions := self.members.get(row["number"])):
            self.members[row["number"]] = [new]
            return "inserted"
        before, last = repr(versions), versions[-1]
        if last["is_inferred"]:
            last |= row | {"is_inferred": False}
        elif not last["is_current"] or last["street"] != row["street"]:
            last |= {"valid_to": last["valid_to"] or day, "is_current": False}
            versions.append(new)
        for version in versions:
            version["email"] = row["email"]
        return "unchanged" if repr(versions) == before else "changed"

    def versions(self):
        return Counter(tuple(each[name] for name in VERSION) for own in self.members.values() for each in own)


def nights(seed, count, size=40, plain=False):
    """Each night's date, its feed, and the members that its sales name. `plain` has only what a snapshot knows too."""
    draw, members, away, numbers = random.Random(seed), {}, set(), iter(range(10**6))
    late = []
    for night in range(count):
        for number in [f"C{next(numbers)}" for _ in range(draw.randrange(3) if night else size)] + late[:2]:
            members[number] = {"number": number, "email": f"{number}@example.com", "street": "1 Elm Row"}
        late = late[2:] + [f"C{next(numbers)}" for _ in range(0 if plain else draw.randrange(4))]
        for member in members.values():
            if draw.random() < 0.1:
                member["street"] = draw.choice([None, *(f"{house} Elm Row" for house in range(4))])
            if draw.random() < 0.1 and not plain:
                member["email"] = draw.choice([None, f"{night}@example.com"])
            if draw.random() < (0.4 if member["number"] in away else 0.05):
                away ^= {member["number"]}
        feed = [
            member | ({"email": "broken"} if draw.random() < 0.04 and not plain else {})
            for number, member in members.items()
            if number not in away
        ]
        draw.shuffle(feed)
        yield str(date(2024, 1, 1) + timedelta(night)), feed, late + draw.sample(sorted(members), 5)


class Dimension:
    """A customer dimension and its two pipelines, in a database or, without `sql`, as pushed rows."""

    def __init__(self, server, name, sql=None):
        self.server, self.name, self.sql = server, name, sql
        definition, load = {"columns": ["number"], "include": VERSION[1:]}, {}
        if sql:
            sql(
                f"CREATE TABLE {name} (sk {KEYS[sql.dialect]}, number varchar(20) NOT NULL, email text, street text, "
                "valid_from date, valid_to date, is_current boolean NOT NULL, is_inferred boolean NOT NULL)",
                f"CREATE TABLE {name}_feed (number varchar(20), email text, street text)",
                f"CREATE TABLE {name}_sales (day date, number varchar(20), customer_sk int NOT NULL)",
            )
            sync = "manual" if sql.dialect == "mysql" else "triggers"
            definition["source"] = {"connection": sql.dialect, "table": name, "sync": sync}
            load = {"input": {"connection": sql.dialect, "table": f"{name}_feed"}}
        server.call("PUT", f"/v1/indexes/{name}", definition)
        merge = {"index": name, "on": ["number"], "overwrite": ["email"], "history": ["street"], "valid": VALID}
        merge |= {"inferred": "is_inferred", "missing": "expire"}
        checks = {"validate": {"columns": {"email": {"pattern": ".+@.+"}}}}
        server.call("PUT", f"/v1/pipelines/{name}", load | {"steps": [checks, {"merge": merge}]})
        steps = [
            {"lookup": {"index": name, "between": {"day": ["valid_from", "valid_to"]}}},
            {"insert": {"index": name, "defaults": {"is_current": True, "is_inferred": True}}},
        ]
        server.call("PUT", f"/v1/pipelines/{name}_key", {"steps": steps})
        attach = {"pipeline": f"{name}_key", "as": "customer_sk", "otherwise": {"value": -1}}
        facts = (
            [{"connection": sql.dialect, "table": f"{name}_sales", "only": ["new"], "mode": "append"}] if sql else []
        )
        server.call("PUT", f"/v1/pipelines/{name}_sales", {"steps": [{"attach": attach}], "outputs": facts})

    def stage(self, feed):
        """Gives the body that merges it."""
        if not self.sql:
            return {"rows": feed}
        fill(self.sql, f"{self.name}_feed", feed)
        return {}

    def merge(self, body, day, **request):
        answer = self.server.call("POST", f"/v1/pipelines/{self.name}/run", body | {"as_of": day}, **request)
        outcomes = answer.get("outcomes") or [result["outcome"] for result in answer["results"]]
        return +(Counter(outcomes) + Counter(expired=answer["steps"][-1]["expired"]))

    def sell(self, numbers, day):
        """Gives the keys."""
        body, retry = {"rows": [{"number": number, "day": day} for number in numbers]}, {"Idempotency-Key": day}
        answer = self.server.call("POST", f"/v1/pipelines/{self.name}_sales/run", body, headers=retry)
        return [result["columns"]["customer_sk"] for result in answer["results"]]

    def by_key(self):
        if self.sql:
            rows = self.sql(f"SELECT sk, {', '.join(VERSION)} FROM {self.name}")
        else:
            count = self.server.call("GET", f"/v1/indexes/{self.name}")["rows"]
            body = {"rows": [{"_key": key + 1} for key in range(count)], "on": ["_key"]}
            found = self.server.call("POST", f"/v1/indexes/{self.name}/lookup", body)["results"]
            rows = [(each["key"], *map(each["candidates"][0]["row"].get, VERSION)) for each in found]
        return {
            key: (*texts, start and str(start), end and str(end), bool(current), bool(inferred))
            for key, *texts, start, end, current, inferred in rows
        }

    def check(self, model, numbers, keys, day):
        """It equals the model, and each sale has the version that holds on its day."""
        stored = self.by_key()
        assert Counter(stored.values()) == model.versions()
        for number, key in zip(numbers, keys, strict=True):
            last = model.members[number][-1]
            assert stored[key] == tuple(map(last.get, VERSION)) if last["is_current"] else key == -1
        if self.sql:
            sold = self.sql(f"SELECT customer_sk FROM {self.name}_sales WHERE day = '{day}'")
            assert sorted(key for (key,) in sold) == sorted(keys)
