"""A private PostgreSQL 15 on loopback, which takes TLS connections only."""

import contextlib
import os
import pwd
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness.endpoint import Endpoint
from benchmarks.harness.measure import check
from benchmarks.harness.programs import output_of

_DEBIAN_PROGRAMS = "/usr/lib/postgresql/15/bin"
_SETTINGS = """
listen_addresses = '127.0.0.1'
port = {port}
unix_socket_directories = ''
ssl = on
fsync = on
synchronous_commit = on
deadlock_timeout = 10ms  # sysbench deadlocks, and waiting the usual second would flatter Sealite
shared_buffers = {cache_mib}MB
"""


@contextlib.contextmanager
def postgres(directory: Path, cache_mib: int) -> Iterator[Endpoint]:
    directory.mkdir(mode=0o700)
    account = _account_for(directory)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    inherited["PATH"] = f"{_DEBIAN_PROGRAMS}:{os.environ['PATH']}"

    def run(command: str) -> None:
        output_of(*command.split(), cwd=directory, env=inherited, **account)

    data, port, password = directory / "data", _free_port(), secrets.token_hex(16)
    (directory / "password").write_text(password)
    (directory / "password").chmod(0o644)
    run("initdb --no-sync --locale=C --username=bench --pwfile=password data")
    run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
        " -keyout data/server.key -out data/server.crt"
    )
    (data / "pg_hba.conf").write_text("hostssl all bench 127.0.0.1/32 scram-sha-256\n")
    (data / "postgresql.auto.conf").write_text(_SETTINGS.format(port=port, cache_mib=cache_mib))
    variables = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(port),
        "PGUSER": "bench",
        "PGPASSWORD": password,
        "PGDATABASE": "postgres",
        "PGSSLMODE": "verify-ca",
        "PGSSLROOTCERT": str(data / "server.crt"),
    }
    run("pg_ctl start --pgdata=data --log=log")
    try:
        server = Endpoint("PostgreSQL", inherited | variables)
        version = server.sql("show server_version")
        check(version.startswith("15."), f"the baseline is PostgreSQL 15, not {version}")
        yield server
    finally:
        run("pg_ctl stop --pgdata=data --mode=fast")


def _account_for(directory: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    user = pwd.getpwnam("nobody")
    directory.parent.chmod(0o711)
    os.chown(directory, user.pw_uid, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
