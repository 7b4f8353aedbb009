"""A host that hides the processor's AES or GHASH instructions, as it can from an enclave."""

import shlex
import ssl
import subprocess

import pytest

import sealite
from sealite import _channel
from sealite._installation import server_binary
from support import BUILD

PRELOAD = BUILD / "libhost_cpuid.so"
BITS = {"PCLMULQDQ": 1, "AES-NI": 25}


@pytest.fixture(scope="module", autouse=True)
def _trapping():
    if subprocess.run(["/bin/true"], env={"LD_PRELOAD": PRELOAD}).returncode == 77:
        pytest.skip("this processor or kernel cannot make CPUID trap")


@pytest.fixture(params=["system", "current"])
def server(request):
    return (
        request.getfixturevalue("current_server") if request.param == "current" else server_binary()
    )


def start_as_enclave(server, **hidden):
    env = {"LD_PRELOAD": PRELOAD, **hidden}
    return subprocess.run([server, "sgx"], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("library", ["libgcrypt", "libmbedcrypto"])
@pytest.mark.parametrize("feature", BITS)
def test_an_enclave_does_not_start_if_one_library_is_misled(server, feature, library):
    ended = start_as_enclave(server, HIDDEN_BIT=str(BITS[feature]), HIDDEN_FROM=library)
    assert ended.returncode == 1
    assert f"finds no {feature}" in ended.stdout


def test_with_true_answers_it_goes_on_to_attest(server):
    assert start_as_enclave(server).returncode == sealite.AttestationError.exit_status


def test_no_library_asks_again_later(make_instance, tmp_path, monkeypatch):
    """So the host cannot answer truly for the check, and falsely afterwards."""

    def with_aes(identity, original=_channel._tls_context):
        context = original(identity)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers("ECDHE+AESGCM")
        return context

    monkeypatch.setattr(_channel, "_tls_context", with_aes)
    asked, wrapper = tmp_path / "asked", tmp_path / "server"
    command = shlex.join(["env", f"LD_PRELOAD={PRELOAD}", str(server_binary())])
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@" 2>{shlex.quote(str(asked))}\n')
    wrapper.chmod(0o755)
    instance = make_instance()
    instance.env = {"SEALITE_SERVER": wrapper}
    with instance.start():
        instance.sql("create table t as select randomblob(100000)")
    until_the_check = start_as_enclave(server_binary(), HIDDEN_BIT="1", HIDDEN_FROM="lib").stderr
    assert "libgcrypt" in until_the_check
    assert "libmbedcrypto" in until_the_check
    assert asked.read_text() == until_the_check
