"""Keys and decisions last: a seeded mix of all that can happen to an index, against a plain model."""

import random
from dataclasses import dataclass, field

import pytest
from servers import ASYNC, finished, serve

INDEX, RUN = "/v1/indexes/members", "/v1/pipelines/members/run"
COLUMNS = ("name", "city", "email")


@dataclass
class Model:
    columns: tuple = COLUMNS[:2]
    rows: dict = field(default_factory=dict)
    last_key: int = 0
    decisions: dict = field(default_factory=dict)
    """By id: the input, the key, whether it was chosen, and the row's compared values at that time."""

    def add(self, row):
        self.last_key += 1
        self.rows[self.last_key] = row
        return self.last_key

    def look_up(self, given):
        """Every value is drawn anew, so an input has at most one decision and one equal row."""
        found = [key for key, row in self.rows.items() if all(row[name] == given[name] for name in self.columns)]
        for decided, key, is_chosen, seen in self.decisions.values():
            if decided == given and key in self.rows:
                is_same_row = any(self.rows[key][name] == value for name, value in seen.items())
                if is_chosen:
                    return ("match", key) if is_same_row else ("review", None)
                if found == [key]:
                    return ("no_match", None) if is_same_row else ("review", None)
        return ("match", found[0]) if found else ("no_match", None)


class Story:
    """Each step happens to the server and to the model. Nobody waits for a job before the next step."""

    def __init__(self, seed):
        self.draw, self.model, self.server, self.jobs = random.Random(seed), Model(), None, []

    def person(self):
        return {name: self.draw.randbytes(6).hex() for name in COLUMNS}

    def some_key(self):
        decided = [key for _, key, *_ in self.model.decisions.values() if key in self.model.rows]
        return self.draw.choice(decided if decided and self.draw.random() < 0.6 else list(self.model.rows))

    def send(self, method, path, body, expected=lambda answer: True):
        if self.draw.random() < 0.4:
            self.jobs.append((self.server.request(method, path, json=body, headers=ASYNC), expected))
            if path == RUN:
                # Only jobs wait for a pipeline's job.
                self.await_jobs()
        else:
            headers = {"Idempotency-Key": self.draw.randbytes(8).hex()}
            for _ in range(1 + (method == "POST")):
                assert expected(self.server.call(method, path, body, headers=headers))

    def await_jobs(self):
        for accepted, expected in self.jobs:
            assert expected(self.server.call("GET", f"/v1/jobs/{finished(self.server, accepted)['id']}/result"))
        self.jobs.clear()

    def insert(self):
        rows = [self.person() for _ in range(self.draw.choice([1, 1, 30]))]
        keys = list(map(self.model.add, rows))
        self.send("POST", f"{INDEX}/rows", {"rows": rows}, lambda answer: answer["keys"] == keys)

    def update(self):
        key, new = self.some_key(), self.person()
        self.model.rows[key] = self.model.rows[key] | {n: new[n] for n in self.draw.choice([["city"], COLUMNS])}
        self.send("POST", f"{INDEX}/rows", {"rows": [self.model.rows[key] | {"_key": key}]})

    def delete(self):
        self.model.rows.pop(key := self.some_key())
        self.server.call("DELETE", f"{INDEX}/rows/{key}")

    def reload(self):
        self.model.rows.pop(self.some_key())
        self.model.add(self.person())
        keys = self.draw.sample(list(self.model.rows), len(self.model.rows))
        body = {"rows": [self.model.rows[key] for key in keys]}
        self.send("PUT", f"{INDEX}/rows", body, lambda answer: answer["keys"] == keys)

    def define(self):
        self.model.columns = ("name", *self.draw.sample(COLUMNS[1:], self.draw.randrange(3)))
        self.send("PUT", INDEX, {"columns": self.model.columns})

    def rebuild(self):
        self.send("POST", f"{INDEX}/refresh", {})

    def decide(self):
        key, is_chosen = self.draw.choice(list(self.model.rows)), self.draw.random() < 0.5
        row = self.model.rows[key]
        given = self.person() if is_chosen else row
        if not any(decided["name"] == given["name"] for decided, *_ in self.model.decisions.values()):
            decision = {"row": given} | ({"is": key} if is_chosen else {"is_not": [key]})
            (made,) = self.server.call("POST", f"{INDEX}/decisions", {"decisions": [decision]})["decisions"]
            self.model.decisions[made["id"]] = given, key, is_chosen, {name: row[name] for name in self.model.columns}

    def take_back(self):
        if self.model.decisions:
            self.model.decisions.pop(number := self.draw.choice(list(self.model.decisions)))
            self.server.call("DELETE", f"{INDEX}/decisions/{number}")

    def run(self):
        decided = [given for given, *_ in self.model.decisions.values()]
        known = [(row, self.model.look_up(row)) for row in decided if self.model.look_up(row)[0] != "no_match"]
        new = self.person()
        key = self.model.add(new)
        expected = [*(outcome for _, outcome in known), ("inserted", key), ("duplicate", key)]
        body = {"rows": [*(row for row, _ in known), new, new]}
        self.send("POST", RUN, body, lambda got: [(row["outcome"], row["key"]) for row in got["results"]] == expected)

    def check(self):
        self.await_jobs()
        body = {"rows": [{"_key": key} for key in range(self.model.last_key + 2)], "on": ["_key"]}
        results = self.server.call("POST", f"{INDEX}/lookup", body)["results"]
        stored = {each["key"]: each["candidates"][0]["row"] for each in results if each["key"]}
        assert stored == {key: row | {"_key": key} for key, row in self.model.rows.items()}
        asked = [given for given, *_ in self.model.decisions.values()]
        results = self.server.call("POST", f"{INDEX}/lookup", {"rows": asked})["results"]
        assert [(each["decision"], each["key"]) for each in results] == list(map(self.model.look_up, asked))


@pytest.mark.parametrize("seed", [1])
def test_keys_and_decisions_last_through_all_that_can_happen(tmp_path, seed):
    story = Story(seed)
    steps = {story.insert: 3, story.update: 4, story.delete: 1, story.reload: 1, story.define: 2, story.rebuild: 1}
    steps |= {story.decide: 6, story.take_back: 1, story.run: 2, story.check: 2}
    for life in range(3):
        with serve(tmp_path) as story.server:
            if not life:
                rows = [story.model.rows[story.model.add(story.person())] for _ in range(300)]
                story.server.load("members", rows, columns=story.model.columns)
                pipeline = [{"lookup": {"index": "members"}}, {"insert": {"index": "members", "columns": COLUMNS}}]
                story.server.call("PUT", "/v1/pipelines/members", {"steps": pipeline})
            story.check()
            for step in story.draw.choices(list(steps), list(steps.values()), k=70):
                step()
            story.check()
