"""Tests that are coroutines, and waiting until a server is busy without guessing."""

import asyncio
import functools
from pathlib import Path

import pytest

from support.command import PATIENCE_S

_BUSY_TICKS = 4


def in_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            await asyncio.sleep(0.005)


async def running(instance, awaitable):
    """A task for an endless statement, once the server has spent some time on it."""
    stat = Path(f"/proc/{instance.server_pid}/stat")

    def ticks():
        return sum(map(int, stat.read_text().rpartition(")")[2].split()[11:13]))

    before, task = ticks(), asyncio.ensure_future(awaitable)
    await until(lambda: task.done() or ticks() >= before + _BUSY_TICKS)
    assert not task.done(), task.result()
    return task


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
