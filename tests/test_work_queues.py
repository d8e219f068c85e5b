"""What no call can be made to do to the threads that work for it."""

import asyncio

import pytest

from likewise.limits.budget import Budget
from likewise.limits.caps import Limits
from likewise.limits.claims import Claim
from likewise.service.work_queues import WorkQueues


def test_work_that_raises_stop_iteration_fails_and_does_not_hang(monkeypatch):
    monkeypatch.setattr("sys.setswitchinterval", lambda seconds: None)
    call = WorkQueues(Limits()).run(lambda: next(iter(())), Claim(Budget(1 << 20)), False, None)
    with pytest.raises(RuntimeError):
        asyncio.run(asyncio.wait_for(call, 60))
