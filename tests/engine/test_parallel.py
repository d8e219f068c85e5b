"""Work on several cores against the same work on one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from types import SimpleNamespace

import pytest

from likewise_engine.runtime import parallel
from likewise_engine.runtime.parallel import in_parts, in_turn, spare_a_core, use_cores

PATIENCE = 60


@pytest.fixture(params=[1, 2, 5], autouse=True)
def cores(request):
    before = parallel.CORES
    use_cores(request.param)
    yield request.param
    use_cores(before)


@pytest.mark.parametrize("size", [0, 1, 7, 8, 1000])
def test_parts_cover_every_row_once_and_in_order(size):
    told = []
    parts = in_parts(range, size, 3, 7, lambda *progress: told.append(progress))
    assert [row for part in parts for row in part] == list(range(size))
    assert told == [(part.stop, size) for part in parts]
    assert max(map(len, parts)) <= 7


def test_results_keep_their_order_when_a_later_one_is_done_first(cores):
    second_done = threading.Event()

    def work(item):
        if item == 0 and cores > 1:
            assert second_done.wait(PATIENCE)
        second_done.set()
        return item

    assert list(in_turn(work, range(20))) == list(range(20))


def test_only_a_few_items_are_taken_ahead():
    items = count()
    assert list(islice(in_turn(str, items, ahead=3), 5)) == list("01234")
    assert next(items) <= 5 + 3


def test_a_spared_core_gets_no_item_until_the_time_is_over(cores, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(parallel, "time", SimpleNamespace(monotonic=over.is_set, sleep=lambda _: over.wait(PATIENCE)))

    def threads(at_once):
        together = threading.Barrier(at_once, timeout=PATIENCE)
        return set(in_parts(lambda *_: (together.wait(), threading.get_ident())[1], 20 * at_once, 1, 1))

    spare_a_core(1), spare_a_core(1)
    assert len(threads(max(cores - 1, 1))) == max(cores - 1, 1)
    over.set()
    assert len(threads(cores)) == cores


def test_an_error_comes_at_its_place_and_stops_the_work():
    items, given = count(-3), []
    with pytest.raises(ZeroDivisionError):
        for result in in_turn(lambda item: 6 // item, items):
            given.append(result)
    assert given == [-2, -3, -6]
    assert next(items) <= 3


def test_chained_and_paused_callers_hold_nobody_up():
    paused = [in_turn(str, count()) for _ in range(12)]
    assert [next(each) for each in paused] == ["0"] * 12
    callers = ThreadPoolExecutor(8)
    chains = callers.map(lambda size: sum(in_turn(int, in_turn(str, range(size)))), range(40), timeout=PATIENCE)
    assert list(chains) == [sum(range(size)) for size in range(40)]
    assert [next(each) for each in paused] == ["1"] * 12
