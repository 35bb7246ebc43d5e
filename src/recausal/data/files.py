"""Reading a file's bytes, and writing a file whole or not at all."""

import errno
import gzip
import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from io import BytesIO
from pathlib import Path

from recausal.data.memory import check_fits
from recausal.errors import InputError

MAX_UNPACKED = 8 << 30
MAX_PACKING_RATIO = 500  # Tables pack 5 to 50 times; gzip itself reaches about 1,030.
_SMALL = 64 << 20
_DRAFTS: ContextVar[dict[Path, Path | None] | None] = ContextVar("drafts", default=None)


def read_bytes(path: Path) -> bytes:
    """The content of a local file, unpacked if it is gzip."""
    try:
        check_fits(path.name, path.stat().st_size)
        data = path.read_bytes()
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Give the path of one local file.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {_reason(error)}. Give the path of a table.") from None
    if not data.startswith(b"\x1f\x8b"):
        return data
    source, unpacked = BytesIO(data), BytesIO()
    try:
        with gzip.open(source) as packed:
            while block := packed.read(16 << 20):
                unpacked.write(block)
                check_unpacked(path.name, source.tell(), unpacked.tell())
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
    check_fits(name, unpacked)


def decode(data: bytes, name: str) -> str:
    """UTF-8 bytes as text."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


@contextmanager
def together() -> Iterator[None]:
    """Files that `replacing` writes in this block take their places at its end, once all are written."""
    if _DRAFTS.get() is not None:
        yield
        return
    drafts: dict[Path, Path | None] = {}  # each one's target, once it is whole
    token = _DRAFTS.set(drafts)
    try:
        yield
        for draft, target in drafts.items():
            if target is not None:
                with writing(target):
                    draft.replace(target)
    finally:
        _DRAFTS.reset(token)
        for draft in drafts:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds, and is removed if it does not."""
    path = Path(path)
    with together(), writing(path):
        if _is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                draft = Path(folder, path.name)
                yield draft
                with draft.open("rb") as written, path.open("ab") as stream:
                    shutil.copyfileobj(written, stream)
            return
        target = Path(os.path.realpath(path))  # A link keeps pointing at its file.
        target.parent.mkdir(parents=True, exist_ok=True)
        draft, drafts = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp"), _DRAFTS.get()
        assert drafts is not None
        drafts[draft] = None
        draft.touch(exist_ok=False)
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)  # Some writers put a private file in the draft's place.
        drafts[draft] = target


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Around what may fail in writing `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritten(path, _system_error(error) or error) from None
    except Exception as error:
        if isinstance(error, InputError) or not (cause := _system_error(error)):
            raise
        raise _unwritten(path, cause) from None


def _system_error(error: Exception) -> OSError | None:
    """Libraries in Rust keep only its text, often inside an error of their own."""
    found = re.search(r"os error (\d+)|Os \{ code: (\d+)", str(error))
    return OSError(code := int(found[1] or found[2]), os.strerror(code)) if found else None


def _unwritten(path: Path, error: OSError) -> InputError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    advice = "Free some space or choose another path" if full else "Choose another path"
    return InputError(f"Cannot write {path}: {_reason(error)}. {advice}.")


def check_output(path: str | os.PathLike[str], *inputs: object) -> None:
    """Fail before long work if `path` cannot be written or would change one of `inputs`."""
    path = Path(path)
    with writing(path):
        if _is_stream(path):
            return
        check_apart(path, *inputs)
        nearest = next(folder for folder in Path(os.path.realpath(path)).parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def check_apart(path: Path, *inputs: object) -> None:
    """Refuse a file or folder that is one of `inputs`, or lies in one.

    Those that are no paths are ignored.
    """
    places = Path(os.path.realpath(path)).parents, Path(os.path.abspath(path)).parents  # noqa: PTH100
    for each in inputs:
        if not isinstance(each, str | os.PathLike):
            continue
        source = Path(os.path.expanduser(each))  # noqa: PTH111 (Path.expanduser raises on "~name.csv")
        if _same_file(path, source):
            raise InputError(f"{path} is both an input and the output. Choose another output path.")
        if os.path.isdir(source) and any(_same_file(f, source) for folders in places for f in folders):  # noqa: PTH112
            raise InputError(
                f"{path} lies in {each}, whose files are read as one table. Choose a path outside that "
                "folder."
            )


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (OSError, ValueError):  # One is new, or is no path at all.
        return os.path.abspath(one) == os.path.abspath(other)  # noqa: PTH100


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device or pipe. /dev/stdout is one even when the shell points it at a file."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    return path.exists() and (not path.is_file() or path.parent.as_posix() in ("/dev", "/dev/fd"))


def brief(error: BaseException) -> str:
    """The start of a library's message."""
    return str(error).partition("\n")[0][:150]


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
