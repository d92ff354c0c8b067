"""What a run found of each scene, which the next takes on trust while its files stand unchanged.

So a daily run opens none of the scenes that it has seen before.
"""

from collections.abc import Sequence
from typing import NamedTuple

from artex_scale.core.fingerprint import fingerprint
from artex_scale.jobs.destinations import is_on_file, label_of
from artex_scale.read import Source
from artex_scale.storage.contents import stamp_of
from artex_scale.write.ledger import Ledger, Stamped


class Stamp(NamedTuple):
    """The files that a scene is read from, and their `stamp_of`."""

    paths: Sequence[str]
    standing: str | None


class Stamps:
    """Those in a `ledger`. `how` is all else that decides what is found, such as a mask's path."""

    def __init__(self, ledger: Ledger | None, how: object) -> None:
        self._ledger, self._how = ledger, fingerprint(how) if ledger else ""
        self._earlier = ledger.stamps if ledger else {}
        self._recalled: dict[str, Stamped] = {}
        self._noted: dict[str, Stamped] = {}

    def last(self, source: Source) -> list[list]:
        """What was last found at a scene's path, which may hold no longer."""
        known = self._earlier.get(label_of(source))
        return known["found"] if known else []

    def recall(self, source: Source) -> list[list]:
        """What was last found of a scene, or nothing if that may have changed."""
        known = self._earlier.get(label := label_of(source))
        is_alike = known and known["how"] == self._how and is_on_file(source)
        if not (known and is_alike and stamp_of(known["paths"]) == known["standing"]):
            return []
        self._recalled[label] = known
        return known["found"]

    def note(self, source: Source, stamp: Stamp, found: Sequence[object]) -> None:
        """Add one row to what this run has found of a scene."""
        if self._ledger and stamp.standing:
            new = Stamped(how=self._how, paths=[*stamp.paths], standing=stamp.standing, found=[])
            self._noted.setdefault(label_of(source), new)["found"].append(list(found))

    def save(self) -> None:
        """Scenes that this run was not given are forgotten."""
        if self._ledger:
            self._ledger.stamps = self._recalled | self._noted
            self._ledger.save()
