"""These fail when a new DBOS no longer works as the patches in runner/batch/queue.py need."""

import asyncio
import base64
import pickle
from pathlib import Path

import pytest
from dbos import DBOSPortableJSONSerializer, _serialization

from runner.batch.queue import open_queue, sqlite_url
from runner.batch.records import RowJob


@pytest.mark.parametrize("read", ["deserialize_value", "deserialize_args"])
def test_neither_a_pickled_job_nor_a_pickled_result_is_loaded(read):
    pickled = base64.b64encode(pickle.dumps({})).decode()
    with open_queue(sqlite_url(Path("queue.db"))), pytest.raises(ValueError, match="Only JSON"):
        getattr(_serialization, read)(pickled, "py_pickle", DBOSPortableJSONSerializer())


def test_a_worker_takes_no_more_rows_than_it_has_room_for():
    async def take(queue):
        polls_when_full = asyncio.Semaphore(0)
        loop = asyncio.get_running_loop()

        def room(batch, held):
            if held >= 2:
                loop.call_soon_threadsafe(polls_when_full.release)
            return 2 - held

        async with queue.serving("worker", "batch", lambda job: asyncio.Future(), room):
            async with asyncio.timeout(30):
                for _ in range(3):
                    await polls_when_full.acquire()
            return await asyncio.to_thread(queue.holders)

    with open_queue(sqlite_url(Path("queue.db"))) as queue:
        queue.add(RowJob("batch", f"key-{row}", row, "ticket") for row in range(5))
        queue.open("batch", None)
        assert list(asyncio.run(take(queue)).values()) == ["worker"] * 2
