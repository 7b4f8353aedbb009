"""The few TPM commands that find a key and a free index for a new charter. They prove nothing."""

import contextlib
import io
import struct

from sealite.errors import CounterError

_HEADER = struct.Struct(">HII")
_NO_SESSIONS, _SESSIONS = 0x8001, 0x8002
_EVICT_CONTROL, _CREATE_PRIMARY, _FLUSH_CONTEXT = 0x120, 0x131, 0x165
_NV_READ_PUBLIC, _READ_PUBLIC = 0x169, 0x173
_NO_SUCH_HANDLE = 0x18B
_OWNER = struct.pack(">I", 0x4000_0001)
_EMPTY_PASSWORD = struct.pack(">IIHBH", 9, 0x4000_0009, 0, 0, 0)
_STORAGE_KEY = bytes.fromhex(
    "0023 000b"  # ECC, named by SHA-256
    "00030472"  # fixedTPM fixedParent sensitiveDataOrigin userWithAuth noDA restricted decrypt
    "0000"  # no policy
    "0006 0080 0043"  # AES-128-CFB for its children
    "0010 0003 0010"  # no scheme, P-256, no key derivation
    "0000 0000"  # no point yet
)


class Commands:
    def __init__(self, stream: io.RawIOBase) -> None:
        self._stream = stream

    def has_index(self, index: int) -> bool:
        return self._look_up(_NV_READ_PUBLIC, index) is not None

    def key_name(self, handle: int) -> bytes | None:
        reply = self._look_up(_READ_PUBLIC, handle)
        if reply is None:
            return None
        _public_area, rest = _take_sized(reply)
        return _take_sized(rest)[0]

    def create_storage_key(self, handle: int) -> None:
        no_secret, no_extras = _sized(bytes(4)), bytes(6)
        request = _OWNER + _EMPTY_PASSWORD + no_secret + _sized(_STORAGE_KEY) + no_extras
        loaded = self._as_owner(_CREATE_PRIMARY, request)[:4]
        try:
            self._as_owner(_EVICT_CONTROL, _OWNER + loaded + _EMPTY_PASSWORD + handle.to_bytes(4))
        finally:
            with contextlib.suppress(OSError):
                self._exchange(_NO_SESSIONS, _FLUSH_CONTEXT, loaded)

    def _look_up(self, code: int, handle: int) -> bytes | None:
        result, reply = self._exchange(_NO_SESSIONS, code, handle.to_bytes(4))
        if result not in (0, _NO_SUCH_HANDLE):
            raise CounterError(
                f"the TPM does not describe {handle:#010x} (error {result:#x}); "
                "check that it is a TPM 2.0 and has been started up"
            )
        return reply if result == 0 else None

    def _as_owner(self, code: int, request: bytes) -> bytes:
        result, reply = self._exchange(_SESSIONS, code, request)
        if result != 0:
            raise CounterError(
                f"the TPM refuses to make a key for an owner with no password (error {result:#x}); "
                "name a key that it has, with key=HANDLE"
            )
        return reply

    def _exchange(self, tag: int, code: int, request: bytes) -> tuple[int, bytes]:
        self._stream.write(_HEADER.pack(tag, _HEADER.size + len(request), code) + request)
        reply = b""
        while len(reply) < _HEADER.size or len(reply) < _HEADER.unpack_from(reply)[1]:
            if not (more := self._stream.read(4096)):
                raise ConnectionError("the connection was lost")
            reply += more
        return _HEADER.unpack_from(reply)[2], reply[_HEADER.size :]


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(2) + data


def _take_sized(data: bytes) -> tuple[bytes, bytes]:
    end = 2 + int.from_bytes(data[:2])
    return data[2:end], data[end:]
