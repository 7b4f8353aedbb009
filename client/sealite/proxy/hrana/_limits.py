"""The bounds on what local clients can make the proxy hold."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    connections: int = 512
    request_bytes: int = 32 << 20
    """Also for the SQL that one stream stores. Go's client sends up to 20 MiB in one piece."""
    streams: int = 256
    stream_idle_s: float = 30
    spare_sessions: int = 32
    """JavaScript's client runs 20 requests at once."""
    spare_session_s: float = 60
