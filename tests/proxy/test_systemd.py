"""The proxy's systemd unit. No test has systemd run it."""

import shlex
import socket

from support import SEALITE
from support.command import PATIENCE_S
from support.proxy import Proxy
from support.units import COMMAND, Unit

UNIT = Unit("sealite-proxy.service")


def test_systemd_accepts_it(tmp_path):
    UNIT.verify(tmp_path)


def test_its_command_serves_and_says_when_it_is_ready(site, tmp_path_factory):
    values = {
        COMMAND: SEALITE,
        "/var/lib/sealite-proxy/profile.toml": site.profiles["alice"],
        "$OPTIONS": "--port=0",
    }
    path = tmp_path_factory.mktemp("s") / "notify"
    with (
        Proxy(site.profiles["alice"]) as proxy,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(str(path))
        manager.settimeout(PATIENCE_S)
        proxy.env = {"NOTIFY_SOCKET": path, "SEALITE_PROXY_PASSWORD": proxy.password}
        proxy.spawn([values.get(word, word) for word in shlex.split(UNIT.setting("ExecStart"))])
        assert (UNIT.setting("Type"), manager.recv(100)) == ("notify", b"READY=1")
        proxy.port = int(proxy.log.rpartition(":")[2])
        assert proxy.sql("select count(*) from t") == [(2,)]
