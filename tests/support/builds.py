"""Other builds of the server, for SEALITE_SERVER."""

import shlex
from pathlib import Path

from sealite._installation import server_binary
from support import BUILD


def _with_sibling(path):
    """Each file to write and the server that it stands for: `path`, and the one for a TPM."""
    for suffix in "", "-tpm":
        if (server := Path(f"{server_binary()}{suffix}")).is_file():
            yield Path(f"{path}{suffix}"), server


def rebuilt_server(path):
    """The same program with another measurement: the loader ignores trailing bytes."""
    for file, server in _with_sibling(path):
        file.write_bytes(server.read_bytes() + path.name.encode())
        file.chmod(0o755)
    return path


def traced_server(path, trace_file):
    """The server under strace, still as the launcher's own child.

    Without $STRACE_OPTIONS it runs untraced, under the same measurement.
    """
    for file, binary in _with_sibling(path):
        server, trace = shlex.quote(str(binary)), shlex.quote(str(trace_file))
        file.write_text(f"""#!/bin/sh
            [ -n "$STRACE_OPTIONS" ] || exec {server} "$@"
            exec strace -D -f -qq -s0 -A -o {trace} $STRACE_OPTIONS {server} "$@"
        """)
        file.chmod(0o755)
    return path


def stand_in_server(path):
    """The server on the platform `sgx`, with the launcher's simulated platform as its processor.

    The measurement depends on the file's name.
    """
    path.write_text(f"""#!/bin/sh
        # {path.name}
        export STAND_IN_PLATFORM="$SEALITE_PLATFORM"
        export STAND_IN_PLATFORM_TOKEN="$SEALITE_PLATFORM_TOKEN"
        unset SEALITE_PLATFORM SEALITE_PLATFORM_TOKEN
        exec 9< {shlex.quote(str(BUILD / "libdev_attestation.so"))} # LD_PRELOAD splits at spaces.
        LD_PRELOAD=/proc/self/fd/9 exec {shlex.quote(str(server_binary()))} sgx
    """)
    path.chmod(0o755)
    return path
