"""`sealite build` and `make SGX=1`. Signing needs Gramine, but no SGX hardware."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from sealite_manifest import gramine
from sealite_manifest.build import Build
from sealite_manifest.charter import Charter
from sealite_manifest.counters.tpm import SHA256, TpmPin
from support import CHECKOUT
from support.builds import rebuilt_server
from support.deployment import sealite_here

HAS_GRAMINE = shutil.which("gramine-sgx-sign") is not None
needs_gramine = pytest.mark.skipif(not HAS_GRAMINE, reason="gramine-sgx-sign is not on PATH")
SOURCES = "attestation client common counters host manifest mk server sqlite-vfs"


def measurement(build):
    return Build.load(build).measurement


def make(*arguments, **options):
    return subprocess.run(
        ["make", "-s", *arguments], capture_output=True, text=True, check=False, **options
    )


@pytest.mark.long
@pytest.mark.timeout(900)  # It compiles the server.
def test_a_clone_at_another_path_gives_the_same_build(deployment, tmp_path):
    clone = tmp_path / "another" / "clone"
    for name in SOURCES.split():
        shutil.copytree(CHECKOUT / name, clone / name)
    for name in ("Makefile", "gramine.manifest.template"):
        shutil.copy(CHECKOUT / name, clone)
    link = tmp_path / "link"
    link.symlink_to(clone)
    compiled = make(
        "--eval=only-server: ; $(COMPILE) build/sealite-server",
        "only-server",
        cwd=link,
        env=os.environ | {"PWD": str(link)},
    )
    assert compiled.returncode == 0, compiled.stderr

    charter = deployment.charter("alice")
    packages = os.pathsep.join(str(clone / name) for name in ("client", "host", "manifest"))
    for runtime in ("native", "gramine-sgx") if HAS_GRAMINE else ("native",):
        ours, theirs = deployment.build(charter, runtime=runtime), clone / runtime
        command = ["build", charter, "--output", theirs, "--runtime", runtime]
        subprocess.run(
            [sys.executable, "-m", "sealite", *command],
            env=os.environ | {"PYTHONPATH": packages},
            check=True,
        )
        for name in ("sealite-server", "charter.bin", "build.toml"):
            assert (ours / name).read_bytes() == (theirs / name).read_bytes(), name
        assert measurement(ours) == measurement(theirs)
    # It was the clone that built them, and a build that fails leaves the earlier one.
    (clone / "build" / "sealite-server").unlink()
    failed = subprocess.run(
        [sys.executable, "-m", "sealite", *command, "--replace"],
        env=os.environ | {"PYTHONPATH": packages},
        capture_output=True,
        text=True,
    )
    assert f"{clone}/build/sealite-server is missing" in failed.stderr
    assert measurement(theirs) == measurement(ours)


def test_the_measurement_follows_the_server_and_the_charter(deployment, tmp_path):
    charter = deployment.charter("alice")
    builds = [
        deployment.build(charter),
        deployment.build(charter, server=rebuilt_server(tmp_path / "other")),
        deployment.build(deployment.charter("bob")),
    ]
    assert len(set(map(measurement, builds))) == 3


def test_it_prints_the_measurement_and_a_profile(deployment, tmp_path):
    build = deployment.build(deployment.charter("alice"))
    before = measurement(build)
    charter = deployment.charter("bob")
    printed = sealite_here("build", charter, "--output", build, "--runtime=native", "--replace")
    first, _, profile = printed.partition("\nwarning: ")[0].partition("\n")
    assert measurement(build) != before
    assert first == f"MRENCLAVE {measurement(build).hex()} (simulated)"
    assert tomllib.loads(profile)["attestation"]["mrenclave"] == [measurement(build).hex()]
    assert not list(tmp_path.glob(".*"))


def test_make_names_a_missing_charter(tmp_path):
    result = make("-o", "build", "SGX=1", f"CHARTER={tmp_path}/absent", cwd=CHECKOUT)
    assert result.returncode != 0
    assert "absent is missing; write it with" in result.stderr


@needs_gramine
def test_make_signs_an_enclave_that_holds_no_secret_and_no_local_path(deployment, tmp_path):
    key, build = tmp_path / "signing key", tmp_path / "the enclave"
    gramine.create_signing_key(key)
    settings = [f"CHARTER={deployment.charter('alice')}", f"ENCLAVE={build}", f"SIGNING_KEY={key}"]
    result = make("-o", "build", "SGX=1", *settings, cwd=CHECKOUT)
    assert result.stdout.startswith(f"MRENCLAVE {measurement(build).hex()}\n"), result.stderr
    assert measurement(build) in (build / "sealite.sig").read_bytes()

    unwanted = (key.read_bytes().splitlines()[5], bytes(tmp_path), bytes(CHECKOUT))
    for file in filter(Path.is_file, build.rglob("*")):
        assert not any(text in file.read_bytes() for text in unwanted), file
    inputs = tomllib.loads((build / "build.toml").read_text())["inputs"]
    assert inputs["compilers"]
    assert inputs["gramine"] in subprocess.check_output(["gramine-sgx", "--version"], text=True)
    assert {"libpal.so", "libsysdb.so", "libsqlite3.so.0"} < {
        Path(file["path"]).name for file in inputs["files"]
    }


@needs_gramine
def test_a_wrong_signing_key_leaves_nothing_behind(deployment, tmp_path):
    charter, key = deployment.charter("alice"), deployment.keys / "alice.key"
    arguments = ("build", charter, "--output", tmp_path / "out" / "v1", "--signing-key", key)
    assert "gramine-sgx-gen-private-key" in sealite_here(*arguments, status=1)
    assert not list((tmp_path / "out").iterdir())


@needs_gramine
def test_the_enclave_sees_the_tpm_and_no_counter_file(deployment):
    file = deployment.charter("alice")
    pin = TpmPin(0x0100_0001, 0x8100_0001, SHA256 + bytes(32))
    Charter(Charter.load(file).owners, counter=pin).save(file)
    build = deployment.build(file, runtime="gramine-direct")
    manifest = tomllib.loads((build / "sealite.manifest").read_text())
    assert manifest["sgx"]["allowed_files"] == ["file:data/", "dev:/dev/tpmrm0"]
