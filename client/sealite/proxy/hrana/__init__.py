"""Hrana over HTTP, the protocol of libSQL's clients, on the server's native mode.

A request passes down these files:

    _server     connections and their threads
    _endpoints  who may ask, and for what
    _requests   the request's JSON
    _streams    which stream a baton names
    _answers    pipelines, batches and cursors, and the response's JSON
    _stream     what may run after an error
    _pool       attested sessions, and their reuse
    _native     one statement on one session
"""

from sealite.proxy.hrana._limits import Limits
from sealite.proxy.hrana._server import serving

__all__ = ["Limits", "serving"]
