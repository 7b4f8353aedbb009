"""Runs each libFuzzer target briefly, from a few good inputs. FUZZ_SECONDS makes that longer."""

import contextlib
import hashlib
import os
import re
import sqlite3
import ssl
import struct
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sealite import keys
from sealite_manifest.charter import Charter, Owner
from sealite_manifest.oblivious import Oblivious
from sealite_manifest.parties import Parties
from support import BUILD, tpm
from support.network import message

SECONDS = int(os.environ.get("FUZZ_SECONDS", "2"))
TARGETS = sorted(source.stem for source in Path(__file__).parent.glob("*.c"))
SQL = [
    b'create temp table t(id serial, b blob, r real, constraint k primary key ("id")); end',
    b"begin isolation level serializable; insert into t values (1, x'00', 1.5) returning *",
    b"with a(n) as (select 1), b as (values ('''')) select * from a; /* */ rollback to s -- end",
    b"start transaction; deallocate prepare all; select * from generate_series(1, 9, 2); commit",
    b"sealite verify",
    b"pragma sealite_budget = 4; pragma sealite_reply_budget = 2000; pragma sealite_accesses",
    b"sealite unlock " + b"ab" * 16 + b" " + b"cd" * 32,
]
TYPED_SQL = [
    b"select *, -a * $1 from t x left join (v, json_each($3)) on (x.a, f) in (values ($2, 1.5e3))",
    b"with recursive r(n) as (select ? union all select n + 1 from r limit ?) select r.* from r",
    b"select case d when $1 then cast($3 as blob) else x'00' end is not distinct from c from t",
    b"select sum(a) filter (where b) over (order by d rows $1 preceding) n from t having n > $2",
    b"insert into t values ($1, $2, $3, $4) on conflict do update set (a, b) = ($1, not $5)",
    b"update t set a = :a from (select 1 k) where k between :b and 2 returning d like ? escape ?",
]


def conversations():
    position = b"1:" + b"00" * 16 + b":0"
    values = [b"\1" + bytes(8), b"12", b"\\x00ff"]
    bind = b"p\0s\0" + struct.pack(">5H", 3, 1, 0, 0, 3)
    bind += b"".join(struct.pack(">I", len(value)) + value for value in values) + b"\0\1\0\1"
    extended = [
        message(b"P", b"s\0values ($1, $3), ($2, 1)\0" + struct.pack(">H3I", 3, 25, 20, 17)),
        message(b"D", b"Ss\0"),
        message(b"B", bind),
        message(b"D", b"Pp\0"),
        message(b"E", b"p\0\0\0\0\1"),
        message(b"C", b"Ss\0"),
        message(b"H"),
        message(b"S"),
    ]
    call = [
        message(b"P", b"s\0call p($1, $2, $3)\0" + struct.pack(">H3I", 3, 25, 20, 17)),
        *extended[1:],
    ]
    for options in (b"", b"-c sealite.native=1 -c sealite.position=" + position):
        startup = message(b"", b"options\0" + options + b"\0\0")
        yield startup + b"".join(extended)
        yield startup + b"".join(message(b"Q", sql + b"\0") for sql in SQL)
        for queries in catalog_queries():
            sent = b"".join(message(b"Q", sql.encode() + b"\0") for sql in queries)
            yield startup + sent + b"".join(call)
    yield startup + b"".join(function_calls())


def function_calls():
    """Functions of each kind, and answers of each type behind the requests that wait for them."""
    for kind, name in enumerate([b"r", b"f", b"g", b"w"]):
        yield message(b"U", name + struct.pack(">xbB?I", -1, kind, kind % 2, kind))
    yield message(b"Q", b"create temp table c as select f(1, 'a'), f(x'00'), f(null), f(1.5)\0")
    yield message(b"Q", b"select g(1), f(2) from c; select w(1) over (rows 1 preceding) from c\0")
    yield message(b"Q", b"create temp view v as select f(3)\0")
    answers = [b"\1" + bytes(8), b"\2" + bytes(8), b"\3text", b"\4\0", b"\5", b"\0failed"]
    for number, answer in enumerate([*answers[:-1] * 2, answers[-1]], 1):
        yield message(b"a", number.to_bytes(8) + answer)


def catalog_queries():
    definition = b"p(a TEXT, b INTEGER, c ANY) AS insert into t values (:c); select :a, :b + 1"
    yield [
        "create table if not exists t(x)",
        f"sealite procedure define {definition.hex()}",
        "sealite procedures",
        "call p(1.5, '2', x'00'); begin; call \"P\"(null, 3e0, -1); rollback",
    ]
    name, user = b"u".hex(), b"\1" * 32 + b"\4" + b"\1t\0x\0" + b"\5\0\0"
    yield [
        f"sealite user add {name} {user.hex()}",
        f"sealite user set {name} {user.hex()}",
        "sealite users",
        f"sealite user revoke {name}",
        f"sealite procedure drop {b'p'.hex()}",
        "sealite audit",
    ]


def charters():
    owners = tuple(Owner(name, name.encode() * 32, bytes(32)) for name in "ab")
    yield Charter(owners[:1]).compile()
    yield Charter(owners[:1], oblivious=Oblivious(16, 4096)).compile()
    parties = Parties(("create table t(x)", "select 1"), ("p() AS select 1",), bytes(32))
    with_a_file = Charter(owners, threshold=2, parties=parties).compile()
    yield with_a_file
    yield with_a_file.replace(b"file", b"etcd")


def database():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            """pragma page_size = 512; create table t(x); create index i on t(x);
               insert into t values (zeroblob(1200)), (zeroblob(400)), (zeroblob(400))"""
        )
        return db.serialize()


def etcd_replies():
    header = b'{"header":{"cluster_id":"1"},'
    for rest in (b'"kvs":[{"value":"%b="}]}' % (b"A" * 155), b'"succeeded":true,"token":"a.1"}'):
        framed = len(header + rest), header + rest
        yield b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % framed
        yield b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % framed
        yield header + rest
    yield b'{"message":"etcdserver: no leader"}'


def with_lengths(*parts):
    return b"".join(len(part).to_bytes(2) + part for part in parts)


def tpm_conversations():
    """A storage key, full session slots and their flushing, a session, and an answer in it."""
    point = ec.generate_private_key(ec.SECP256R1()).public_key().public_numbers()
    area = struct.pack(">HHIH6H", 0x23, 0xB, 0x30072, 0, 6, 128, 0x43, 0x10, 3, 0x10)
    area += with_lengths(point.x.to_bytes(32), point.y.to_bytes(32))
    name = b"\0\x0b" + hashlib.sha256(area).digest()
    key = tpm.message(0, with_lengths(area, name, name))
    handles = tpm.message(0, struct.pack(">BIII", 0, 1, 1, 0x02000000))
    session = tpm.message(0, struct.pack(">I", 0x02000000) + with_lengths(bytes(32)))
    authorization = with_lengths(bytes(32)) + b"\x81" + with_lengths(bytes(32))
    answer = tpm.message(0, struct.pack(">IBII", 9, 0, 1, 0) + authorization, tpm.SESSIONS)
    yield with_lengths(key, session, answer)
    yield with_lengths(key, tpm.message(0x903), handles, tpm.message(0), session, answer)


def counter_settings():
    yield (
        with_lengths(b"\1\0\0\1\x81\0\0\1\0\x0b" + bytes(32), bytes(32)) + b"tpm:device:/dev/tpmrm0"
    )
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = with_lengths(ssl.PEM_cert_to_DER_cert(keys._self_signed(key, "ca").decode()))
    secret = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    pin = bytes(8) + b"counter.test\0/sealite/key\0" + certificate
    credentials = b"user\0password\0" + with_lengths(secret) + certificate
    yield with_lengths(pin, credentials) + b"etcd://127.0.0.1:1,[::1]:2"


SEEDS = {
    "backup": lambda: [struct.pack(">IHBIB", 0, 0, kind, 113, 1) for kind in range(3)],
    "counter_settings": counter_settings,
    "tpm_reply": tpm_conversations,
    "btree": lambda: [database()],
    "charter": charters,
    "counter_file": lambda: [b"\3" + (b"SLCOUNTR\0\1\0\1" + b"\1" * 120) * 2],
    "etcd_reply": etcd_replies,
    "inference": lambda: TYPED_SQL,
    "sql_text": lambda: SQL,
    "store": lambda: [bytes([target, 0, 0, 100, 1]) for target in [*range(48), 252, 255]],
    "wire": conversations,
}


@pytest.mark.timeout(SECONDS + 120)
@pytest.mark.parametrize("case", [*TARGETS, "wire-oblivious"])
def test_target(case, tmp_path):
    target, _, mode = case.partition("-")
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(SEEDS.get(target, list)()):
        (corpus / str(number)).write_bytes(seed)
    options = [f"-max_total_time={SECONDS}", "-seed=1", "-timeout=60", "-malloc_limit_mb=1000000"]
    result = subprocess.run(
        [BUILD / "fuzz" / target, *options, corpus],
        cwd=tmp_path,
        # A size that an input claims must end in a clean error, and not in this machine's swap.
        env=os.environ
        | {
            "FUZZ_MODE": mode,
            "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=64",
        },
        capture_output=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stderr[-4000:]
    assert re.search(r"^Done \d+ runs", result.stderr, re.MULTILINE)
