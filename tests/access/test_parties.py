"""The auction in examples/, with Mallory as both a bidder and the host."""

import contextlib
import shutil
import sqlite3
from dataclasses import replace

import psycopg
import pytest
from cryptography.exceptions import InvalidTag

import sealite
from sealite import admin
from sealite.admin import Admin
from sealite.admin._key_slots import KeySlots
from sealite.keys import load_recovery_key
from sealite_manifest.build import Build
from sealite_manifest.charter import Charter
from support import CHECKOUT
from support.command import run_sealite
from support.counter_services import counter_service
from support.deployment import Deployment, sealite_here
from support.stored_format import ROOT, parse_link
from support.users import postgres_connection

RULES = CHECKOUT / "examples" / "auction" / "rules.toml"
PARTIES = ("seller", "alice", "mallory")
ALICES_BID = 7_654_321_987


class Auction:
    def __init__(self, deployment, service, kind):
        self.deployment, self.service = deployment, service
        keeper = "keeper" if kind == "etcd" else None
        self.charter = deployment.charter(
            *PARTIES, threshold=2, counter=service.uri, parties=RULES, keeper=keeper
        )
        self.build = deployment.build(self.charter)
        self.host = deployment.host()
        self.database_id = None
        self.start()
        if keeper:
            sealite_here("credentials", service.uri, "--profile", self.profile(keeper))

    def start(self, *options, build=None, host=None):
        host = host or self.host
        host.kill()
        return host.try_start(build or self.build, "--counter", self.service.uri, *options)

    def profile(self, name, build=None, host=None):
        build, host = build or self.build, host or self.host
        return self.deployment.profile(build, name, host, self.database_id)

    def create(self):
        first, second = self.profile("seller"), self.profile("alice")
        assert admin.create(first).database_id is None
        self.database_id = admin.create(second).database_id
        assert admin.create(first).database_id == self.database_id
        return self

    def call(self, name, procedure, *arguments, build=None):
        with contextlib.closing(sealite.connect(self.profile(name, build))) as db:
            cursor = db.cursor()
            cursor.callproc(procedure, arguments)
            return cursor.fetchall()


@pytest.fixture(params=["tpm", "etcd"])
def kind(request):
    return request.param


@pytest.fixture
def auction(tmp_path, kind):
    with (
        counter_service(kind, tmp_path / "counter") as service,
        Deployment(tmp_path / "deployment") as deployment,
    ):
        yield Auction(deployment, service, kind)


def refused(cause):
    return pytest.raises(sealite.Error, match=cause)


def test_the_host_and_a_bidder_can_neither_read_a_bid_nor_rewind(auction, tmp_path):
    # Each party builds alone, and arrives at the host's measurement.
    own = auction.deployment.build(shutil.copy(auction.charter, tmp_path / "own.toml"))
    assert Build.load(own).measurement == Build.load(auction.build).measurement

    with Admin(auction.profile("mallory")) as mallory:
        with refused("approval of 2"):
            mallory.create()
        with refused("keeper"):
            mallory.stage_credentials(b"known to mallory")
    auction.create()
    auction.call("alice", "bid", ALICES_BID)
    auction.call("mallory", "bid", 100)
    assert auction.call("mallory", "my_bid") == [(100,)]
    with refused("still open"):
        auction.call("mallory", "result")
    with refused("only the seller"):
        auction.call("mallory", "close")

    # No SQL, no procedure of her own, and no export.
    profile = auction.profile("mallory")
    with contextlib.closing(sealite.connect(profile)) as db, refused("only CALL"):
        db.execute("select amount from bids")
    with postgres_connection(sealite.Profile.load(profile), autocommit=True) as pooled:
        pooled.execute("set application_name = pool; select version(); reset all; discard all")
        assert pooled.execute("call my_bid()").fetchall() == [(100,)]
        with pytest.raises(psycopg.Error, match="only CALL"):
            pooled.execute("select amount from bids")
    with Admin(profile) as mallory:
        with refused("multi-party"):
            mallory.define_procedure("peek() AS select * from bids")
        with refused("approval of 2"):
            mallory.export(print)
        with (backup := tmp_path / "open.backup").open("wb") as file:
            mallory.backup(file.write)
        (slots,) = mallory.key_slots()

    # Her share is no key, to the files or to the backup.
    share = KeySlots.verify(slots).shares.open(
        [load_recovery_key(sealite.Profile.load(profile).identity)]
    )
    stored = [backup, *(auction.host.directory / "data").iterdir()]
    assert not any(ALICES_BID.to_bytes(5) in file.read_bytes() for file in stored)
    root = (auction.host.directory / "data" / "root").read_bytes()[:16384]
    with pytest.raises(InvalidTag):
        parse_link(root, ROOT, 0).unseal(share[1:])

    # A build under a charter of her own gets one share of the two that it needs.
    auction.host.kill()
    before = shutil.copytree(auction.host.directory / "data", tmp_path / "before")
    alone = Charter.load(auction.charter)
    replace(alone, threshold=1, parties=None).save(tmp_path / "alone.toml")
    hers = auction.deployment.build(tmp_path / "alone.toml")
    auction.start(build=hers)
    measurement = Build.load(hers).measurement
    assert admin.upgrade(auction.profile("mallory"), measurement).database_id is None
    with pytest.raises(sealite.AttestationError):
        admin.unlock(auction.profile("alice"))

    auction.start()
    auction.call("seller", "close")
    assert auction.call("mallory", "result") == [("alice", None)]
    assert auction.call("seller", "result") == [("alice", ALICES_BID)]

    # Not with the old files, not with the backup, and not as a second database.
    other = auction.deployment.host()
    shutil.copytree(before, other.directory / "data")
    shutil.copytree(auction.host.platform, other.platform)
    assert auction.start(host=other) == 11
    shutil.rmtree(other.directory / "data")
    auction.start("--await", "restore", host=other)
    elsewhere = auction.profile("mallory", host=other)
    checked = admin.verify_backup(backup, auction.database_id)
    assert admin.restore(elsewhere, checked).database_id is None
    command = f"RESTORE {checked.digest.hex()} {auction.database_id.hex()}"
    with Admin(elsewhere) as mallory:
        with refused("approval of 2"):
            mallory.perform(command, checked.pieces())
        mallory.approve("CREATE")
        with refused("approval of 2"):
            mallory.perform("CREATE")

    with refused("closed"):
        auction.call("mallory", "bid", ALICES_BID + 1)
    with Admin(auction.profile("alice")) as alice:
        acts = [(act.actor, act.act) for act in alice.audit()]
    failed = ("mallory", "call failed")
    assert acts == [("seller, alice", "create"), failed, failed, ("mallory", "backup"), failed]


def test_even_enough_parties_cannot_make_a_parallel_database(auction, kind):
    database_id = auction.create().database_id
    other, auction.database_id = auction.deployment.host(), None
    auction.start(host=other)
    if kind == "etcd":
        keeper = auction.profile("keeper", host=other)
        sealite_here("credentials", auction.service.uri, "--profile", keeper)
    admin.create(auction.profile("seller", host=other))
    with pytest.raises(sealite.CounterError):
        admin.create(auction.profile("mallory", host=other))
    auction.database_id = database_id
    auction.call("alice", "bid", 1)


@pytest.mark.parametrize("kind", ["tpm"])
def test_what_enough_parties_can_do(auction, tmp_path):
    auction.create().call("alice", "bid", 5)

    def export(name, *arguments):
        return run_sealite("export", *arguments, "--profile", auction.profile(name))

    # One export, by the party that was named.
    assert "1 of the 2" in export("alice", "--approve", "seller").stdout
    assert export("mallory", tmp_path / "stolen.db").returncode == 1
    assert export("seller", tmp_path / "bids.db").returncode == 0
    assert export("seller", tmp_path / "again.db").returncode == 1
    with contextlib.closing(sqlite3.connect(tmp_path / "bids.db")) as db:
        assert db.execute("select bidder, amount from bids").fetchall() == [("alice", 5)]

    auction.host.lose_sealing_key()
    auction.start()
    assert admin.unlock(auction.profile("mallory")).database_id is None
    assert admin.unlock(auction.profile("seller")).database_id

    # An upgrade that adds a step of schema and a procedure.
    old = Charter.load(auction.charter)
    rules = replace(
        old.parties,
        schema=(*old.parties.schema, "create table notes as select count(*) as n from bids"),
        procedures=(*old.parties.procedures, "bidders() AS select n from notes"),
    )
    replace(old, parties=rules).save(tmp_path / "next.toml")
    auction.build = auction.deployment.build(tmp_path / "next.toml")
    auction.start()
    measurement = Build.load(auction.build).measurement
    assert admin.upgrade(auction.profile("alice"), measurement).database_id is None
    assert admin.upgrade(auction.profile("seller"), measurement).database_id
    assert auction.call("mallory", "bidders") == [(1,)]

    with Admin(auction.profile("alice")) as alice, (tmp_path / "backup").open("wb") as file:
        alice.backup(file.write)
    backup = admin.verify_backup(tmp_path / "backup", auction.database_id)
    auction.host = auction.deployment.host()
    auction.start("--await", "restore")
    assert admin.restore(auction.profile("mallory"), backup).database_id is None
    auction.database_id = admin.restore(auction.profile("seller"), backup).database_id
    assert auction.call("alice", "my_bid") == [(5,)]
    with Admin(auction.profile("mallory")) as mallory:
        acts = [(act.act, act.actor) for act in mallory.audit()]
    assert acts[1:] == [
        ("export", "seller"),
        ("unlock", "seller, mallory"),
        ("upgrade", "seller, alice"),
        ("backup", "alice"),
        ("restore", "seller, mallory"),
    ]


@pytest.mark.parametrize("kind", ["tpm"])
def test_an_upgrade_whose_schema_fails_leaves_the_old_build_working(auction, tmp_path):
    auction.create().call("alice", "bid", 5)
    auction.call("mallory", "bid", 5)
    old = Charter.load(auction.charter)
    steps = (*old.parties.schema, "create unique index no_ties on bids(amount)")
    replace(old, parties=replace(old.parties, schema=steps)).save(tmp_path / "next.toml")
    build = auction.deployment.build(tmp_path / "next.toml")
    auction.start(build=build)
    measurement = Build.load(build).measurement
    admin.upgrade(auction.profile("alice"), measurement)
    with refused("schema failed"):
        admin.upgrade(auction.profile("seller"), measurement)
    auction.start()
    assert auction.call("alice", "my_bid") == [(5,)]


@pytest.mark.parametrize("kind", ["tpm"])
def test_a_party_cannot_bring_a_database_that_it_made_alone(auction, tmp_path):
    charter = Charter.load(auction.charter)
    replace(charter, threshold=1, parties=None).save(tmp_path / "alone.toml")
    hers = auction.deployment.build(tmp_path / "alone.toml")
    auction.start(build=hers)
    auction.database_id = admin.create(auction.profile("mallory", hers)).database_id
    auction.start()
    measurement = Build.load(auction.build).measurement
    assert admin.upgrade(auction.profile("mallory"), measurement).database_id is None


@pytest.mark.parametrize("kind", ["etcd"])
def test_every_read_is_fresh(auction):
    with contextlib.closing(sealite.connect(auction.create().profile("alice"))) as db:
        assert db.execute("call my_bid()").fetchall() == []
        auction.service.take_down()
        with pytest.raises(sealite.CounterError):
            db.execute("call my_bid()")


OWNERS = "".join(
    f'[[owners]]\nname = "{n}"\nkey_sha256 = "{n * 64}"\nrecovery_key = "{n * 64}"\n' for n in "ab"
)
TPM = f"""kind = "tpm"
index = "0x01000001"
key_handle = "0x81000001"
key_name = "000b{"0" * 64}"
"""


@pytest.mark.parametrize(
    ("threshold", "counter", "schema", "procedure", "cause"),
    [
        (1, TPM, "", "p() AS select 1", "threshold of 2"),
        (2, 'kind = "file"', "", "p() AS select 1", "etcd or a TPM"),
        (2, TPM, "create tabel t(a)", "p() AS select 1", r"schema\[1\] fails"),
        (2, TPM, "commit", "p() AS select 1", r"schema\[1\] fails"),
        (2, TPM, "", "p() AS select * from t", r"procedures\[1\].*no such table"),
        (2, TPM, "", "p(a DATE) AS select 1", r"procedures\[1\].*TYPE"),
        (2, TPM, "", "p() AS select :a", r"procedures\[1\]"),
        (2, TPM, "", "p() AS select 1; vacuum", "must be SELECT"),
        # The enclave would find a procedure in what reads as a comment.
        (2, TPM, "", r"-- \u0000hidden() AS select 1 --\np() AS select 1", "NUL"),
        # Another party's draft must not run code on the machine that holds one's keys.
        (2, TPM, "select fts3_tokenizer('a', zeroblob(8))", "p() AS select 1", "not authorized"),
        (2, TPM, "pragma hard_heap_limit = 99999999999", "p() AS select 1", "not authorized"),
        # These work here, and would fail in the enclave.
        (2, TPM, "create temp table t(a)", "p() AS select * from t", "temporary"),
        (2, TPM, "", "p(a ANY) AS select @a", ":name"),
        (2, TPM, "", "p(a ANY, A ANY) AS select 1", "distinct"),
        (2, TPM, "", "p" * 64 + "() AS select 1", "63"),
        (2, TPM, "", "p() AS " + "select 1;" * 129, "128"),
    ],
    ids=range(16),
)
def test_a_mistaken_charter_is_named(tmp_path, threshold, counter, schema, procedure, cause):
    (file := tmp_path / "charter.toml").write_text(
        f"threshold = {threshold}\n[counter]\n{counter}\n{OWNERS}"
        f'[parties]\nschema = ["{schema}"]\nprocedures = ["{procedure}"]\n'
    )
    with pytest.raises(sealite.ConfigurationError, match=cause):
        Charter.load(file)
