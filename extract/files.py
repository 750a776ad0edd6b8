"""The text of an e-graph file, which may be gzipped."""

import gzip
import io
import zlib
from pathlib import Path

from eqsat.extract.graph import ExtractionError

MOST_UNZIPPED_BYTES = 512 << 20
_CHUNK = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"


def read_text(source: Path | io.BufferedIOBase) -> str:
    try:
        data = source.read_bytes() if isinstance(source, Path) else source.read()
    except OSError as error:
        raise ExtractionError(f"cannot read it: {error.strerror}") from None
    if data.startswith(_GZIP_MAGIC):
        data = _unzipped(data)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ExtractionError(f"byte {error.start} is not UTF-8 text: expected JSON, plain or gzipped") from None


def _unzipped(data: bytes) -> bytes:
    """Measures the contents before keeping any, so that refusing them takes no memory."""
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while file.read(_CHUNK):
                if file.tell() > MOST_UNZIPPED_BYTES:
                    raise ExtractionError(
                        f"it expands to more than {MOST_UNZIPPED_BYTES >> 20} MiB: if that is intended, unzip it first"
                    )
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise ExtractionError(f"the gzip data is damaged or cut short: {error}") from None
