"""The simulated platform, as the server sees it."""

import socket

from sealite_launcher.simulated.platform import Platform
from sealite_launcher.simulated.service import PlatformService
from sealite_manifest.simulated import measure


def test_the_measurement_covers_server_charter_and_runtime(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_bytes(b"old")
    new.write_bytes(b"new")
    cases = [
        (old, b"a", "x"),
        (new, b"a", "x"),
        (old, b"b", "x"),
        (old, b"a", "y"),
        (old, b"", "ax"),
    ]
    assert len({measure(*case) for case in cases}) == len(cases)


def test_the_sealing_key_belongs_to_one_machine_and_one_measurement(tmp_path):
    def key(machine, measurement):
        return Platform(tmp_path / machine, measurement * 32).sealing_key()

    assert key("one", b"a") == key("one", b"a")
    assert len({key("one", b"a"), key("one", b"b"), key("two", b"a")}) == 3


def test_the_service_answers_only_a_whole_request_with_its_token(tmp_path):
    platform = Platform(tmp_path, bytes(32))
    with PlatformService(platform) as service:
        service.start()
        host, port = service.environment["SEALITE_PLATFORM"].split(":")
        token = bytes.fromhex(service.environment["SEALITE_PLATFORM_TOKEN"])

        def ask(request):
            with socket.create_connection((host, port)) as connection:
                connection.sendall(request)
                connection.shutdown(socket.SHUT_WR)
                return connection.recv(1 << 16, socket.MSG_WAITALL)

        assert ask(bytes(32) + b"K" + bytes(64)) == b""
        assert ask(token + b"K") == b""
        assert ask(token + b"?" + bytes(64)) == b""
        assert ask(token + b"K" + bytes(64)) == b"\0\0\0\x10" + platform.sealing_key()
        assert ask(token + b"M" + bytes(64)) == b"\0\0\0\x20" + platform.measurement
