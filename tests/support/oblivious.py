"""An oblivious instance whose host watches its files and its replies."""

import contextlib
import ssl
from dataclasses import replace
from unittest import mock

import pytest

import sealite
from sealite import _channel
from support.host_view import Recorder
from support.limited import Limited
from support.relay import Relay

ROWS = 80  # of three pages each, in a capacity of 256 blocks
TABLE = f"""
    begin;
    create table t(id integer primary key, name text unique, body blob);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < {ROWS})
    insert into t select i, 'name ' || i, randomblob(12000) from n;
    commit"""

_TLS_HEADER_BYTES = 5


class Watched(Limited):
    """`create` leaves its cache too small for a linear pass. Only native files are recorded."""

    def __init__(self, directory, runtime="native"):
        super().__init__(directory, runtime)
        self.recorder = Recorder(directory.with_name("view"))
        self.env = self.recorder.env if runtime == "native" else {}

    def create(self, **limits):
        self.limit("--oblivious", cache_size="1MiB", **limits)
        self.session().executescript(TABLE)
        return self

    def relayed(self, profile=None):
        """A session, and a function that gives the sizes of its replies since the last time."""
        profile = profile or self.load_profile()
        relay = Relay(profile.port)
        with mock.patch.object(_channel, "_tls_context", _exact_tls):
            db = self.session(replace(profile, port=relay.port))
        relay.take_replies()
        overhead = 16 if "CHACHA20" in db._session._channel._socket.cipher()[0] else 24
        return db, lambda: [_plain_size(reply, overhead) for reply in relay.take_replies()]


def _exact_tls(identity, usual=_channel._tls_context):
    """Under TLS 1.3 mbedTLS rounds each record up to 16 bytes, which could hide a wrong size."""
    context = usual(identity)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


def _plain_size(records, overhead):
    size = at = 0
    while at < len(records):
        length = int.from_bytes(records[at + 3 : at + _TLS_HEADER_BYTES])
        size += length - overhead
        at += _TLS_HEADER_BYTES + length
    return size


@contextlib.contextmanager
def over_budget(unit):
    with pytest.raises(sealite.Error, match=rf"budget of \d+ {unit}") as error:
        yield
    assert error.value.sqlstate == "54000"
