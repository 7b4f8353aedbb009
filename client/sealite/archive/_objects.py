"""The names and the bytes of segments and of the parts of bases."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from sealite.archive._directory import BLOCKS, LINK_BYTES, ROOT, Link, digest

SEGMENT, PART, LAST_PART = 1, 2, 3

_HEADER = struct.Struct(">8sHH32sBQ16sQIQQ32sBI")
_WRITE = struct.Struct(">BQI")
_SIGNATURE_BYTES = 64
_LAST_MS = 253_402_214_400_000  # The host chooses the time, and a datetime ends in the year 9999.
_NAME = re.compile(
    r"(segments|bases)/([0-9a-f]{16})-([0-9a-f]{32})-([0-9a-f]{16})(?:-([0-9a-f]{8})(-end)?)?"
)
MOST_BYTES = _HEADER.size + (4 << 20) + _SIGNATURE_BYTES


class Instance(NamedTuple):
    """One opening of the database."""

    epoch: int
    id: bytes


class Name(NamedTuple):
    """Within a database's folder. The names of one folder sort as their texts do."""

    instance: Instance
    number: int
    part: int = 0
    kind: int = SEGMENT

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _NAME.fullmatch(text)
        if not found or (found[1] == "bases") != bool(found[5]):
            return None
        instance = Instance(int(found[2], 16), bytes.fromhex(found[3]))
        kind = LAST_PART if found[6] else PART if found[5] else SEGMENT
        return cls(instance, int(found[4], 16), int(found[5] or "0", 16), kind)

    def __str__(self) -> str:
        stem = f"{self.instance.epoch:016x}-{self.instance.id.hex()}-{self.number:016x}"
        if self.kind == SEGMENT:
            return f"segments/{stem}"
        return f"bases/{stem}-{self.part:08x}{'-end' if self.kind == LAST_PART else ''}"


class Write(NamedTuple):
    file: int
    offset: int
    data: memoryview
    link: Link | None


@dataclass(frozen=True)
class Object:
    """One that has been verified. Its state is a base's checkpoint, or is whole with a segment."""

    name: Name
    time: datetime
    sequence: int
    digest: bytes
    root_slot: int
    log_records: int
    size_bytes: int
    body: memoryview

    @classmethod
    def verify(cls, database_id: bytes, name: Name, stored: bytes | memoryview) -> Self:
        """A ValueError says what is wrong with it."""
        if len(stored) < _HEADER.size + _SIGNATURE_BYTES or stored[:8] != b"SLARCHIV":
            raise ValueError("is damaged: it is not one that a server writes")
        fields = _HEADER.unpack_from(stored)
        version, suite, key, kind, epoch, instance_id, number, part, time_ms = fields[1:10]
        if (version, suite) != (1, 1):
            raise ValueError(
                f"is damaged, or needs a newer Sealite: it has format {version} and suite {suite}"
            )
        signed, signature = (
            memoryview(stored)[:-_SIGNATURE_BYTES],
            bytes(stored[-_SIGNATURE_BYTES:]),
        )
        try:
            VerifyKey(key).verify(b"sealite archive\0" + digest(signed), signature)
        except BadSignatureError:
            raise ValueError("is damaged: its signature does not hold") from None
        if digest(key)[:16] != database_id:
            raise ValueError(f"was signed by another database, {digest(key)[:16].hex()}")
        own_name = Name(Instance(epoch, instance_id), number, part, kind)
        if own_name != name:
            raise ValueError(f"is a copy of another, {own_name}")
        time = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=min(time_ms, _LAST_MS))
        sequence, link_digest, root_slot, log_records = fields[10:]
        body = signed[_HEADER.size :]
        return cls(name, time, sequence, link_digest, root_slot, log_records, len(stored), body)

    def writes(self) -> Iterator[Write]:
        """In their order. The server joins neighbours, so each link is cut out again."""
        link_places = {ROOT: 2, BLOCKS: 2 * self.log_records}
        rest = self.body
        while rest:
            file, offset, size = _WRITE.unpack_from(rest)
            data, rest = rest[_WRITE.size :][:size], rest[_WRITE.size + size :]
            step = LINK_BYTES[file]
            while data and offset < link_places[file] * step:
                yield Write(file, offset, data[:step], Link.parse(file, data[:step]))
                offset, data = offset + step, data[step:]
            if data:
                yield Write(file, offset, data, None)

    def commits(self) -> list[Link]:
        """The last link of each that ends in this object."""
        links = (write.link for write in self.writes())
        return [link for link in links if link and not link.is_within_commit]
