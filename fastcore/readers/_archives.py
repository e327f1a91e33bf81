"""Opens zip, tar, gzip, bzip2 and xz files in memory, by content and within a limit. Nothing is written to disk."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from fastcore.errors import InvalidInput, LimitExceeded

_STREAMS: dict[bytes, Callable[[io.BytesIO], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DATA_NAME = re.compile(
    r"\.(csv|tsv|txt|dat|jsonl?|ndjson|parquet|pq|feather|arrow|ipc|xls[xmb]?|ods|zip|t?gz|tar|bz2|xz)$"
)
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_MAX_DEPTH, _MAX_MEMBERS = 3, 20_000
_MAX_RATIO, _ALWAYS_ALLOWED = 200, 32 << 20  # candles pack about fivefold, and a bomb a thousandfold
_DAMAGED = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


def is_data_name(name: str) -> bool:
    """Whether a file met in a folder or an archive is worth opening.

    Args:
        name: Its name, or its path inside the archive.

    >>> is_data_name("2024/BTC.csv"), is_data_name("~$prices.xlsx")
    (True, False)
    """
    path = PurePosixPath(name)
    return (
        bool(_DATA_NAME.search(name.lower())) and not path.name.startswith((".", "~$")) and "__MACOSX" not in path.parts
    )


def is_archive(data: bytes) -> bool:
    return data.startswith((*_STREAMS, *_ZIP)) or data[257:262] == b"ustar"


class Unpacker:
    """Yields the plain files inside one file. Archives inside archives draw on the same allowance."""

    def __init__(self, name: str, size: int, max_bytes: int) -> None:
        self._name = name
        self._limit = self._left = min(max_bytes, max(_ALWAYS_ALLOWED, _MAX_RATIO * size))

    def files(self, name: str, data: bytes, depth: int = 0) -> Iterator[tuple[str, bytes]]:
        opener = next((opener for magic, opener in _STREAMS.items() if data.startswith(magic)), None)
        is_zip = data.startswith(_ZIP)
        if not is_archive(data):
            yield name, data
            return
        if depth == _MAX_DEPTH:
            raise LimitExceeded(f"{self._name} nests archives more than {_MAX_DEPTH} deep. Unpack it first.")
        members = (
            self._stream(name, data, opener) if opener else self._zip(name, data) if is_zip else self._tar(name, data)
        )
        while True:
            try:
                member = next(members, None)
            except _DAMAGED as error:
                raise InvalidInput(f"{name} is a damaged or encrypted archive ({error}). Fetch it again.") from None
            if member is None:
                return
            yield from [member] if member[1] is data else self.files(*member, depth + 1)

    def _stream(self, name: str, data: bytes, opener: Callable[[io.BytesIO], Any]) -> Iterator[tuple[str, bytes]]:
        unpacked = io.BytesIO()
        with opener(io.BytesIO(data)) as stream:
            while chunk := stream.read(1 << 22):
                self._spend(len(chunk))
                unpacked.write(chunk)
        yield name, unpacked.getvalue()

    def _zip(self, name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            self._count(len(members))
            self._spend(sum(member.file_size for member in members))
            if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
                for member in members:  # the workbook's reader would not stop at the declared sizes; this does
                    with archive.open(member) as stream:
                        stream.read(member.file_size + 1)
                yield name, data
                return
            for member in sorted(members, key=lambda member: member.filename):
                if not member.is_dir() and (len(members) == 1 or is_data_name(member.filename)):
                    with archive.open(member) as stream:
                        yield f"{name}/{member.filename}", stream.read(member.file_size + 1)

    def _tar(self, name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            for count, member in enumerate(archive):
                self._count(count)
                if member.isfile() and is_data_name(member.name) and (stream := archive.extractfile(member)):
                    self._spend(member.size if member.issparse() else 0)
                    yield f"{name}/{member.name}", stream.read()

    def _count(self, members: int) -> None:
        if members > _MAX_MEMBERS:
            raise LimitExceeded(
                f"{self._name} holds more than {_MAX_MEMBERS:,} files. Unpack it and import the folder."
            )

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise LimitExceeded(
                f"{self._name} unpacks to more than {self._limit >> 20:,} MB, its limit (limits.max_import_mb, and at "
                f"most {_MAX_RATIO} times its own size). If it is sound, unpack it and import the parts."
            )
