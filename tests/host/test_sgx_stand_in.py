"""`sealite serve` and the unchanged server on the platform `sgx`, with no SGX.

A script takes gramine-sgx's place, and preloads the stand-in for /dev/attestation.
"""

import contextlib
import os
import shlex
import tomllib

import pytest

import sealite
from sealite.admin import Admin
from sealite.keys import identity_in
from sealite_launcher.simulated.platform import Platform
from sealite_launcher.simulated.service import PlatformService
from sealite_manifest.simulated import simulated_policy
from support import BUILD


def sgx_host(deployment, preload):
    """A build that is labelled as one for SGX, and a host that starts its server with `sgx`."""
    build = deployment.build(deployment.charter("alice"))
    record = build / "build.toml"
    record.write_text(record.read_text().replace('"native"', '"gramine-sgx"'))
    script = deployment.directory / "gramine-sgx"
    script.write_text(f"#!/bin/sh\nLD_PRELOAD={shlex.quote(preload)} exec ./sealite-server sgx\n")
    script.chmod(0o755)
    (deployment.directory / "stand-in.so").symlink_to(BUILD / "libdev_attestation.so")
    host = deployment.host()
    host.env["PATH"] = f"{script.parent}:{os.environ['PATH']}"
    return build, host


def test_a_client_verifies_the_server_and_the_sealing_key_reopens_it(deployment, tmp_path):
    build, host = sgx_host(deployment, "../../stand-in.so")
    measurement = bytes.fromhex(tomllib.loads((build / "build.toml").read_text())["measurement"])

    def profile(database_id=None, expected=measurement):
        return sealite.Profile(
            host="127.0.0.1",
            port=int(host.address.rpartition(":")[2]),
            policy=simulated_policy(tmp_path / "processor", expected),
            identity=identity_in(deployment.keys, "alice"),
            database_id=database_id,
        )

    with PlatformService(Platform(tmp_path / "processor", measurement)) as service:
        service.start()
        for name, value in service.environment.items():
            host.env[name.replace("SEALITE_", "STAND_IN_")] = value
        host.start(build, state="empty")
        with pytest.raises(sealite.AttestationError, match="mrenclave"):
            Admin(profile(expected=bytes(32)))
        with Admin(profile()) as admin:
            database_id = admin.create().database_id
        assert host.stop() == 0, host.log

        host.start(build, state="serving")
        with contextlib.closing(sealite.connect(profile(database_id))) as db:
            assert db.execute("select 1").fetchall() == [(1,)]
    assert "simulated" not in host.log
    assert not host.platform.exists()


def test_outside_an_enclave_it_does_not_fall_back_on_simulation(deployment):
    build, host = sgx_host(deployment, "")
    host.env |= {"SEALITE_PLATFORM": "127.0.0.1:0", "SEALITE_PLATFORM_TOKEN": "0" * 64}
    assert host.try_start(build) == sealite.AttestationError.exit_status
    assert "SGX attestation is not available" in host.log


def test_a_backward_step_of_the_clock_is_named_and_systemd_would_restart(deployment):
    """The script ends as `ocall_gettime` does in Gramine 1.9."""
    build, host = sgx_host(deployment, "")
    (deployment.directory / "gramine-sgx").write_text(
        "#!/bin/sh\n"
        "echo 'error: OCALL_GETTIME returned time value smaller than in the previous call'\n"
        "exit 1\n"
    )
    assert host.try_start(build) == 1
    assert "the host's clock stepped back" in host.log
