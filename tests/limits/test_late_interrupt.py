"""An interrupt in a request that does not count as cancelled could be swallowed unnoticed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import sealite
from support import BUILD
from support.command import wait_until


def test_it_does_not_reach_a_later_request(limited, tmp_path):
    held_up = tmp_path / "held-up"
    limited.env = {"LD_PRELOAD": BUILD / "late_interrupt.so", "HELD_UP": held_up}
    db = limited.limit().session()
    with ThreadPoolExecutor() as pool:
        pool.submit(wait_until, lambda: db.interrupt() or held_up.exists(), "the interrupt")
        with pytest.raises(sealite.OperationalError, match="interrupted"):
            db.executescript("select * from generate_series(1, 1e15)")  # Its next row notices.
        longer_than_the_delay = "select count(*) from generate_series(1, 5e7)"
        assert db.execute(longer_than_the_delay).fetchall() == [(50_000_000,)]
