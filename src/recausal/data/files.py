"""Reading a file's bytes, and writing a file whole or not at all."""

import gzip
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

from recausal.errors import InputError

MAX_UNPACKED = 8 << 30
MAX_PACKING_RATIO = 500  # Tables pack 5 to 50 times; gzip itself reaches about 1,030.
_SMALL = 64 << 20


def read_bytes(path: Path) -> bytes:
    """The content of a local file, unpacked if it is gzip."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Give the path of one local file.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {_reason(error)}. Give the path of a table.") from None
    if not data.startswith(b"\x1f\x8b"):
        return data
    unpacked = BytesIO()
    try:
        with gzip.open(BytesIO(data)) as packed:
            while block := packed.read(16 << 20):
                unpacked.write(block)
                check_unpacked(path.name, len(data), unpacked.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is damaged or cut short ({error}). Copy it again.") from None
    return unpacked.getvalue()


def check_unpacked(name: str, packed: int, unpacked: int) -> None:
    """Refuse an archive that would fill the memory."""
    if unpacked > min(MAX_UNPACKED, max(_SMALL, MAX_PACKING_RATIO * packed)):
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED >> 30} GiB or {MAX_PACKING_RATIO} "
            "times its size. Give it as a plain CSV or a Parquet file."
        )


def decode(data: bytes, name: str) -> str:
    """UTF-8 bytes as text."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds, and is removed if it does not."""
    path = Path(path)
    try:
        if _is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                draft = Path(folder, path.name)
                yield draft
                with draft.open("rb") as written, path.open("ab") as stream:
                    shutil.copyfileobj(written, stream)
            return
        target = Path(os.path.realpath(path))  # A link keeps pointing at its file.
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
        try:
            draft.touch(exist_ok=False)
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.chmod(mode)  # Some writers put a private file in the draft's place.
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {_reason(error)}. Choose another path.") from None


def check_output(path: str | os.PathLike[str], *inputs: object) -> None:
    """Fail before long work if `path` cannot be written or is one of `inputs` (non-paths are ignored)."""
    path = Path(path)
    try:
        if _is_stream(path):
            return
        for source in inputs:
            if isinstance(source, str | os.PathLike) and _same_file(path, Path(source)):
                raise InputError(f"{path} is both an input and the output. Choose another output path.")
        nearest = next(folder for folder in Path(os.path.realpath(path)).parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {_reason(error)}. Choose another path.") from None


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device or pipe. /dev/stdout is one even when the shell points it at a file."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    return path.exists() and (not path.is_file() or path.parent.as_posix() in ("/dev", "/dev/fd"))


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
