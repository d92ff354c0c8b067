"""Files on a disk or in a bucket, written so that none stands under its name until it is whole."""

import errno
import os
import re
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, file_name, is_http, is_remote, redact
from artex_scale.storage.files import at_once, filesystem, names_from, os_errors, version_of

_DRAFT, _DRAFT_SECONDS = re.compile(r".+\.[0-9a-f]{32}\.draft"), 3600


class ConditionalWriteError(ArtexError):
    """A server cannot be told to write a file only if there is none."""


class Storage:
    """The file system of an output. Paths are never patterns, and every failure is an `OSError`."""

    def __init__(self, location: Location) -> None:
        if is_http(location):
            raise ArtexError(f"{redact(location)} cannot be written to: give a path or a bucket.")
        self._location, self.is_local = location, not is_remote(location)
        if not self.is_local:
            self._files = filesystem(location)[0]

    def _os_errors(self) -> AbstractContextManager[None]:
        return nullcontext() if self.is_local else os_errors(self._location)

    def require_writable(self, path: str) -> None:
        """Fail before any work is done if nothing could be put at `path`."""
        if self.is_local:
            folder = next(parent for parent in Path(path).parents if parent.exists())
            if not folder.is_dir() or not os.access(folder, os.W_OK):
                raise ArtexError(
                    f"{folder} is no folder that you can write in: choose another output."
                )
            return
        bucket = "/".join(path.split("/")[:3])
        with self._os_errors():
            exists = self._files.exists(bucket)
        if not exists:
            cause = "The bucket does not exist, or these keys may not use it"
            raise FileNotFoundError(errno.ENOENT, cause, redact(self._location))

    def size(self, path: str) -> int | None:
        """The bytes in a file, or None if there is no such file."""
        with suppress(FileNotFoundError, NotADirectoryError), self._os_errors():
            if self.is_local:
                status = Path(path).stat()
                return None if stat.S_ISDIR(status.st_mode) else status.st_size
            info = self._files.info(path)
            return None if info["type"] == "directory" else info["size"]
        return None

    def names(self, folder: str) -> set[str]:
        """What a folder holds; nothing if it is not one."""
        with suppress(FileNotFoundError, NotADirectoryError), self._os_errors():
            if self.is_local:
                path = Path(folder)  # Windows has errors of its own for listing a file
                return {entry.name for entry in path.iterdir()} if path.is_dir() else set()
            if (listed := names_from(f"{folder}/")) is not None:
                return {name.rstrip("/") for name in listed if name}
            inner = f"{self._files._strip_protocol(folder)}/"
            paths = (path.rstrip("/") for path in self._files.ls(folder, detail=False))
            return {path.removeprefix(inner) for path in paths if path.startswith(inner)}
        return set()

    def versions(self, folder: str) -> dict[str, tuple[int, str]]:
        """The size and version of each file in a folder, by its name."""
        found = {}
        with suppress(FileNotFoundError, NotADirectoryError), self._os_errors():
            if not self.is_local:
                listed = (f for f in self._files.ls(folder, detail=True) if f["type"] == "file")
                return {file_name(f["name"]): (f["size"], version_of(f)) for f in listed}
            for entry in os.scandir(folder):
                with suppress(FileNotFoundError):  # another run has just removed it
                    if entry.is_file():
                        found[entry.name] = entry.stat().st_size, str(entry.stat().st_mtime_ns)
        return found

    @contextmanager
    def local_copies(self, paths: Sequence[str]) -> Iterator[Sequence[str]]:
        """Local paths of these files, which in a bucket are copies that last for the block."""
        if self.is_local:
            yield paths
            return
        with self.scratch("", "") as folder:
            copies = {path: str(folder / str(number)) for number, path in enumerate(paths)}
            with self._os_errors():
                at_once(self._files, "get_file", copies, copies.values())
            yield list(copies.values())

    def write(self, path: str, parts: Sequence[bytes]) -> None:
        """Write a working file whole. Unlike `move_in`, this does not wait for the disk."""
        if not self.is_local:
            with self._os_errors():
                return self._files.pipe_file(path, b"".join(parts))
        draft = Path(f"{path}.{uuid.uuid4().hex}.draft")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _blaming(path, str(draft)), draft.open("wb") as file:
                file.writelines(parts)
            rename(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    def clear_drafts(self, folder: str, names: Iterable[str]) -> None:
        """Of these files in a folder, remove those that a killed `write` left."""
        for name in filter(_DRAFT.fullmatch, names if self.is_local else ()):
            with suppress(OSError):
                if time.time() - Path(folder, name).stat().st_mtime > _DRAFT_SECONDS:
                    Path(folder, name).unlink()

    def create(self, path: str, content: bytes) -> None:
        """Write a small file, or raise `FileExistsError`."""
        with _blaming(path, path), self._os_errors():
            if self.is_local:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                with Path(path).open("xb") as file:
                    file.write(content)
                return
            try:
                self._files.pipe_file(path, content, mode="create")
            except OSError as error:
                if "NotImplemented" not in str(error.__cause__):
                    raise
                raise ConditionalWriteError from None

    def remove(self, path: str) -> None:
        """Remove a file, or a folder with all in it, if it is there."""
        if self.is_local and Path(path).is_dir():
            shutil.rmtree(path, ignore_errors=True)  # another run may be writing in it
        elif self.is_local:
            Path(path).unlink(missing_ok=True)
        else:
            # One by one, since S3 answers "OK" to a bulk delete that it refuses.
            with suppress(FileNotFoundError), self._os_errors():
                at_once(self._files, "rm_file", self._files.find(path))

    @contextmanager
    def scratch(self, within: str, path: str, prefix: str = "artex-") -> Iterator[Path]:
        """A local folder in which to build what `move_in` will put at `path`."""
        parent = within if self.is_local else tempfile.gettempdir()
        with _blaming(path if self.is_local else parent, parent):
            Path(parent).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(
                prefix=prefix, dir=parent, ignore_cleanup_errors=True
            ) as folder:
                yield Path(folder)

    def move_in(self, local: Path, path: str) -> None:
        """Put a finished file or Zarr store in the place of whatever is at `path`."""
        if not self.is_local:
            with self._os_errors():
                if local.is_file():
                    self._files.put_file(str(local), path)
                else:
                    self._upload_store(local, path)
            return
        if local.is_file():
            with local.open("rb+", buffering=0) as file:
                os.fsync(file.fileno())
        elif Path(path).exists():
            rename(path, local.with_name(f"{local.name}.replaced"), known=path)
        rename(local, path)

    def lay_over(self, local: Path, path: str, names: Collection[str]) -> None:
        """Put some files of a local folder in their places under `path`, each of them whole."""
        sources, places = ([f"{root}/{name}" for name in names] for root in (local, path))
        if not self.is_local:
            with self._os_errors():
                at_once(self._files, "put_file", sources, places)
            return
        for source, place in zip(sources, places, strict=True):
            Path(place).parent.mkdir(parents=True, exist_ok=True)
            rename(source, place)

    def _upload_store(self, local: Path, path: str) -> None:
        """A bucket cannot rename, so what makes a store open goes first and comes last.

        Its attributes stay throughout, since they say whose it is.
        """
        first, last = ".zattrs", [".zgroup", ".zmetadata"]
        held = [key for key in self._files.find(path) if not key.endswith(f".zarr/{first}")]
        for is_metadata in (True, False):
            keys = (key for key in held if key.rpartition("/")[2].startswith(".") == is_metadata)
            at_once(self._files, "rm_file", keys)
        names = {file.relative_to(local).as_posix() for file in local.rglob("*") if file.is_file()}
        for some in [first], names - {first, *last}, last[:1], last[1:]:
            self.lay_over(local, path, some)


def rename(source: Location, target: Location, known: Location | None = None) -> None:
    """Windows refuses while a program has either open, as a virus scanner does for a moment."""
    for wait in (0.1, 0.4, 1.5, 0):
        try:
            Path(source).replace(target)
            return
        except PermissionError:
            if os.name != "nt":
                raise
            time.sleep(wait)
    cause = "It is read-only, or open in a program such as QGIS: close it there and run again"
    raise PermissionError(errno.EACCES, cause, str(known or target))


@contextmanager
def _blaming(known: str, hidden: str) -> Iterator[None]:
    """Make an error name a place that the user knows, where it names none or a `hidden` one."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename or hidden).startswith(hidden):
            error.filename = known
        raise
