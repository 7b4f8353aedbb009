"""The TPM counter against a host that carries its commands and owns the TPM."""

import contextlib
import shlex
import shutil
import subprocess

import pytest

import sealite
from sealite._installation import server_binary
from support import tpm_owner as owner
from support.command import wait_until
from support.instance import Instance
from support.tpm import HEADER, Swtpm, code_of, message
from support.tpm_owner import NV_READ, NV_WRITE
from support.tpm_relay import SILENCE, TpmRelay, as_device

INDEX, KEY = 0x0100_0042, 0x8100_0001
COUNTER_ERROR = 13


class Rig:
    """An instance whose counter is a swtpm behind a relay."""

    def __init__(self, instance, relay):
        self.instance, self.relay, self.tpm = instance, relay, relay.tpm
        self.options = ("--counter", f"{relay.uri}?index={INDEX:#x}")

    def create(self):
        self.instance.start(*self.options).sql("create table t(x)")
        return self

    def insert(self, value):
        self.instance.sql("insert into t values (?)", (value,))

    def rows(self):
        return [value for (value,) in self.instance.sql("select x from t")]

    def refusal(self):
        assert self.instance.try_start(*self.options) == COUNTER_ERROR, self.instance.log
        return self.instance.log

    @property
    def secret(self):
        return (self.instance.directory / "tpm.secret").read_bytes()

    @property
    def value(self):
        return owner.read(self.tpm, INDEX, self.secret)


@contextlib.contextmanager
def rig_in(directory, runtime):
    instance = Instance(directory / "instance", runtime)
    with Swtpm(directory / "tpm") as tpm, TpmRelay(tpm) as relay:
        try:
            yield Rig(instance, relay)
        finally:
            instance.kill()


@pytest.fixture
def blank(tmp_path):
    with rig_in(tmp_path, "native") as rig:
        yield rig


@pytest.fixture
def rig(blank):
    return blank.create()


@pytest.fixture(scope="module")
def shared(tmp_path_factory, runtime):
    with rig_in(tmp_path_factory.mktemp("tpm"), runtime) as rig:
        yield rig.create()


def server_with(path, **variables):
    """For SEALITE_SERVER: the server, with variables that the launcher would not give it."""
    server = str(server_binary(tpm=True))
    words = ["env", *(f"{name}={value}" for name, value in variables.items()), server]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    path.chmod(0o755)
    return path


def flip(data, offset):
    changed = bytearray(data)
    changed[offset] ^= 1
    return bytes(changed)


def landed(relay, command, reply):
    assert code_of(relay.forward(command)) == 0
    return reply


FAULTS = {
    "command lost": lambda relay, command: None,
    "command changed": lambda relay, command: relay.forward(flip(command, -10)),
    "command sent twice": lambda relay, command: relay.forward(command) and relay.forward(command),
    "reply lost": lambda relay, command: landed(relay, command, None),
    "reply never comes": lambda relay, command: landed(relay, command, SILENCE),
    "reply replayed": lambda relay, command: relay.last_reply(code_of(command)),
    "bare success": lambda relay, command: message(0),
    "error in place of success": lambda relay, command: landed(relay, command, message(0x121)),
    "reply shorter than a header": lambda relay, command: HEADER.pack(0x8002, 2, 0),
    "reply of 4 GiB": lambda relay, command: HEADER.pack(0x8002, 2**32 - 1, 0) + bytes(5000),
    "parameters of 4 GiB": lambda relay, command: message(0, b"\xff" * 80, 0x8002),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_commit_is_acknowledged_only_once_the_tpm_holds_it(shared, fault):
    relay, before = shared.relay, shared.value
    relay.once[NV_WRITE] = lambda command: FAULTS[fault](relay, command)
    shared.insert(fault)
    assert not relay.once
    assert shared.value != before
    assert shared.rows().count(fault) == 1


def test_a_command_between_the_read_and_the_write_stops_the_write(shared):
    relay, results = shared.relay, []

    def slip_in(command):
        owner.must(shared.tpm, message(owner.GET_RANDOM, b"\0\1"))
        reply = relay.forward(command)
        results.append(code_of(reply))
        return reply

    relay.once[NV_WRITE] = slip_in
    shared.insert("second try")
    assert results == [owner.EXCLUSIVE]


def test_a_write_that_was_held_back_cannot_turn_the_counter_back(rig):
    held = []
    rig.relay.once[NV_WRITE] = held.append
    rig.insert(1)
    rig.insert(2)
    assert code_of(rig.tpm.execute(held[0])) == owner.EXCLUSIVE


@pytest.mark.parametrize("forgery", ["replayed", "changed"])
def test_a_forged_read_admits_no_connection(shared, forgery):
    relay, old = shared.relay, shared.relay.last_reply(NV_READ)
    relay.always[NV_READ] = {
        "replayed": lambda command: old,
        "changed": lambda command: flip(relay.forward(command), -1),
    }[forgery]
    try:
        with pytest.raises(sealite.CounterError):
            shared.rows()
    finally:
        relay.always.clear()
    shared.insert("resumed")


def test_the_server_carries_on_after_a_power_cut_to_the_tpm(shared):
    shared.tpm.kill()
    with pytest.raises(sealite.CounterError, match="unreachable"):
        shared.rows()
    shared.tpm.start()
    shared.insert("after the cut")


def test_the_secret_reaches_no_wire_no_stored_file_and_no_log(shared):
    relay, instance = shared.relay, shared.instance
    assert relay.sent(owner.NV_DEFINE)
    wire = [*relay.commands, *(reply for _, reply in relay.replies)]
    seen = b"".join([*wire, *instance.stored().values(), instance.log_file.read_bytes()])
    assert shared.value[:16] in seen, "what is not secret is found"
    for part in (shared.secret[:8], shared.secret[-8:]):
        assert part not in seen
        assert part.hex().encode() not in seen
    assert (instance.directory / "tpm.secret").stat().st_mode & 0o077 == 0


def test_the_environment_cannot_configure_the_tpm_library(blank, tmp_path):
    # If this were read, OpenSSL would have no algorithm left to make a session's salt with.
    configuration = tmp_path / "openssl.cnf"
    configuration.write_text("openssl_conf=a\n[a]\nproviders=b\n[b]\nnull=c\n[c]\nactivate=1\n")
    blank.instance.env["SEALITE_SERVER"] = server_with(
        tmp_path / "server",
        TSS2_LOG="all+trace",
        TSS2_LOGFILE=tmp_path / "tss.log",
        OPENSSL_CONF=configuration,
    )
    blank.create()
    assert not (tmp_path / "tss.log").exists()


def test_the_server_itself_refuses_other_tctis_and_files(blank, tmp_path):
    marker = tmp_path / "marker"
    for tcti in (f"cmd:touch {marker}", f"device:{marker}", blank.relay.uri[4:] + ",path=x"):
        server = server_with(tmp_path / "server", SEALITE_COUNTER=f"tpm:{tcti}")
        blank.instance.env["SEALITE_SERVER"] = server
        assert blank.instance.try_start(*blank.options) not in (None, 0)
        assert "the counter must be tpm:swtpm:" in blank.instance.log
    assert not marker.exists()


def test_a_takeover_between_the_read_and_the_write_wins(rig, make_instance):
    second, results = make_instance(), []

    def take_over(command):
        rig.relay.always[NV_WRITE] = lambda retry: None  # The first copy's retries are lost.
        shutil.copytree(rig.instance.directory, second.directory)
        second.start("--counter", rig.tpm.uri)
        results.append(code_of(rig.relay.forward(command)))

    rig.relay.once[NV_WRITE] = take_over
    with pytest.raises(sealite.CommitUnknownError):
        rig.insert("first")
    wait_until(lambda: results, "the takeover")
    assert results != [0]
    rig.relay.always.clear()
    second.sql("insert into t values ('second')")
    with pytest.raises(sealite.SupersededError):
        rig.rows()
    assert second.sql("select x from t") == [("second",)]


def test_leaked_sessions_do_not_fill_the_tpm(rig):
    rig.insert(1)
    rig.instance.kill()
    while (result := owner.start_session(rig.tpm)) == 0:
        pass
    assert result == owner.SESSION_MEMORY
    rig.instance.start()
    assert rig.rows() == [1]
    assert rig.instance.stop() == 0
    assert [owner.start_session(rig.tpm) for _ in range(3)] == [0, 0, 0], "a clean stop leaks none"


def test_guessing_the_secret_locks_nobody_out(shared):
    for guess in range(1, 11):
        reply = shared.tpm.execute(owner.read_command(INDEX, bytes([guess])))
        assert code_of(reply) == owner.BAD_AUTH
    shared.insert("not locked out")


def test_older_files_are_refused_whatever_becomes_of_the_index(rig):
    assert rig.instance.stop() == 0
    old_files, old_value = rig.instance.stored(), rig.value
    rig.instance.start()
    rig.insert(1)
    rig.instance.kill()
    rig.instance.put_back(old_files)
    assert rig.instance.try_start() == 11

    owner.undefine(rig.tpm, INDEX)
    assert "missing" in rig.refusal()
    owner.define(rig.tpm, INDEX, b"the host's")
    assert "missing" in rig.refusal()
    owner.write(rig.tpm, INDEX, b"the host's", old_value)
    assert "wrong authorization" in rig.refusal()

    # Even with our secret, an index that the owner could write is not ours.
    owner.undefine(rig.tpm, INDEX)
    owner.define(rig.tpm, INDEX, rig.secret, owner.COUNTER_ATTRIBUTES | owner.OWNER_WRITE)
    owner.write(rig.tpm, INDEX, rig.secret, old_value)
    assert "not a Sealite counter" in rig.refusal()


def test_commands_cannot_be_diverted_to_another_index(rig):
    assert rig.instance.stop() == 0
    owner.define(rig.tpm, INDEX + 1, rig.secret)
    owner.write(rig.tpm, INDEX + 1, rig.secret, rig.value)

    def divert(command):
        return rig.relay.forward(command.replace(INDEX.to_bytes(4), (INDEX + 1).to_bytes(4)))

    rig.relay.always = dict.fromkeys((owner.NV_READ_PUBLIC, NV_READ, NV_WRITE), divert)
    assert "not a Sealite counter" in rig.refusal()
    rig.relay.always = {owner.GET_CAPABILITY: divert}
    assert "did not list its indices" in rig.refusal(), "nor can the index be made to seem absent"


def test_another_tpm_is_refused_whatever_key_it_shows(rig, tmp_path):
    assert rig.instance.stop() == 0
    relay, genuine = rig.relay, rig.relay.last_reply(owner.READ_PUBLIC)
    names = len(genuine) - 2 * (2 + 34)
    with Swtpm(tmp_path / "other") as other:
        owner.create_key(other, KEY, owner.ECC_STORAGE_KEY)
        owner.define(other, INDEX, rig.secret)
        owner.write(other, INDEX, rig.secret, rig.value)
        relay.tpm = other
        assert "not the pinned TPM" in rig.refusal()

        relay.always[owner.READ_PUBLIC] = lambda it: relay.forward(it)[:names] + genuine[names:]
        assert "not the pinned TPM" in rig.refusal()

        relay.always[owner.READ_PUBLIC] = lambda command: genuine
        assert "wrong authorization" in rig.refusal()


def test_a_creation_writes_its_first_value_at_most_once(blank):
    def land_and_delete(command):
        landed(blank.relay, command, None)
        owner.undefine(blank.tpm, INDEX)

    blank.relay.once[NV_WRITE] = land_and_delete
    assert blank.instance.try_start(*blank.options) not in (None, 0)
    assert len(blank.relay.sent(NV_WRITE)) == 1
    blank.create()


def test_a_creation_carries_on_from_an_unwritten_index(blank):
    blank.relay.once[owner.NV_DEFINE] = lambda command: landed(blank.relay, command, None)
    blank.create()
    assert len(blank.relay.sent(owner.NV_DEFINE)) == 1


def test_an_rsa_key_serves_too(blank):
    owner.create_key(blank.tpm, 0x8101_0001, owner.RSA_STORAGE_KEY)
    blank.instance.start("--counter", f"{blank.relay.uri}?key=0x81010001").sql("create table t(x)")
    assert not blank.relay.sent(owner.CREATE_PRIMARY)


def test_a_key_that_would_decrypt_for_the_host_is_refused(blank):
    owner.create_key(blank.tpm, KEY, owner.UNRESTRICTED_KEY)
    assert "not a restricted decryption key" in blank.refusal()
    assert not blank.relay.sent(owner.START_SESSION)


def test_a_new_instance_takes_no_index_that_is_in_use(blank):
    owner.define(blank.tpm, INDEX, b"somebody's")
    assert "0x01000042 is in use" in blank.refusal()


def test_a_device(make_instance, runtime, tmp_path):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], check=False).returncode:
        pytest.skip("no mount namespace in which to hide the real /dev")
    instance = make_instance(runtime)
    with Swtpm(tmp_path / "tpm") as tpm, as_device(tpm, tmp_path / "dev") as prefix, instance:
        status = instance.try_start("--counter", "tpm:device:/dev/tpmrm0", prefix=prefix)
        assert status is None, instance.log
        before = tpm.save()
        instance.sql("create table t(x)")
        assert tpm.save() != before
