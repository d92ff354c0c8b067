"""What became of each scene of a run."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from artex_scale.compute.files import File
from artex_scale.core.errors import ArtexError, Failure
from artex_scale.write.record import Record

log = logging.getLogger(__name__)

#: A scene with more unfamiliar pixels than this gets a warning.
_WORRYING_SHARE = 0.25

#: `skipped` was finished already, `outside` misses the --bbox, and `pending` is for dry runs.
Status = Literal["made", "skipped", "outside", "pending", "failed", "withdrawn"]


@dataclass(frozen=True)
class Outcome:
    name: str
    source: str
    status: Status
    seconds: float = 0.0
    pixels: int = 0
    #: When the scene was acquired, in UTC, and the solar day of that.
    time: str | None = None
    date: str | None = None
    #: Where each product is.
    files: dict[str, str] = field(default_factory=dict)
    #: The code, name, pixels and area_km2 of each class. Without a CRS the area is None.
    classes: list[dict[str, Any]] = field(default_factory=list)
    mean_confidence: float | None = None
    #: The share of the pixels that is expected to be wrong.
    distrust: float | None = None
    unfamiliar_share: float | None = None
    #: The shares of the area that terrain correction left as nodata, for each cause.
    layover_share: float | None = None
    shadow_share: float | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    #: Why a map that is out of date was left as it is.
    kept: str | None = None
    #: In a dry run, the bytes that one thread would need.
    memory: int | None = None


@dataclass(frozen=True, repr=False)
class Summary:
    """What became of each scene of a run. It prints as a table."""

    scenes: tuple[Outcome, ...]
    seconds: float
    #: The maps that were joined from the scenes', one for each period.
    periods: tuple[Outcome, ...] = ()

    @property
    def failed(self) -> tuple[Outcome, ...]:
        """The scenes and periods that failed, each with its `error`."""
        return tuple(each for each in self.scenes + self.periods if each.status == "failed")

    @property
    def mapped(self) -> tuple[Outcome, ...]:
        """The scenes whose maps are finished, by this run or an earlier one."""
        return tuple(scene for scene in self.scenes if scene.files)

    @property
    def pending(self) -> tuple[Outcome, ...]:
        """The scenes that a dry run found still to do."""
        return tuple(scene for scene in self.scenes if scene.status == "pending")

    def require_complete(self) -> "Summary":
        """Raise an `IncompleteError` if anything failed."""
        if self.failed:
            raise IncompleteError(self)
        return self

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        scenes, periods = (list(map(asdict, each)) for each in (self.scenes, self.periods))
        new = {
            kind: [row["name"] for row in rows if row["status"] == "made"]
            for kind, rows in [("scenes", scenes), ("periods", periods)]
        }
        return {
            "version": 1,
            "seconds": self.seconds,
            "new": new,
            "scenes": scenes,
            "periods": periods,
        }

    def _repr_html_(self) -> str:
        from artex_scale.report.notebook import summary_html

        return summary_html(self.to_json())

    def __repr__(self) -> str:
        """Tables of the scenes and periods with news, their warnings, and a line for the rest."""
        scenes, periods = (
            tuple(each for each in rows if each.status not in ("skipped", "outside"))
            for rows in (self.scenes, self.periods)
        )
        tables = [_table(*each) for each in [("Scene", scenes), ("Period", periods)] if each[1]]
        notes = [
            warning if warning.split()[0].rstrip(":") == each.name else f"{each.name}: {warning}"
            for each in scenes + periods
            for warning in each.warnings
        ]
        rest = self._unchanged() if tables else f"Nothing to do. {self._unchanged()}"
        return "\n".join(filter(None, ["\n\n".join(tables), *notes, rest]))

    def _unchanged(self) -> str:
        counts = [
            ("Finished already", "scene", sum(each.status == "skipped" for each in self.scenes)),
            ("Finished already", "period", sum(each.status == "skipped" for each in self.periods)),
            (
                "Outside the area, or with no earlier scene",
                "scene",
                sum(each.status == "outside" for each in self.scenes),
            ),
        ]
        sentences = [
            f"{title}: {' and '.join(f'{n:,} {what}' + 's' * (n > 1) for _, what, n in group)}."
            for title, group in groupby((c for c in counts if c[2]), itemgetter(0))
        ]
        if kept := [each for each in self.periods + self.scenes if each.kept]:
            others = f" (and {len(kept) - 1:,} more)" * (len(kept) > 1)
            sentences.append(f"Kept {kept[0].name}{others}: {kept[0].kept}")
        return " ".join(sentences)


class IncompleteError(ArtexError):
    """Some scenes failed. The others are finished, and `summary` tells of all."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(summary)
        self.summary = summary

    def __str__(self) -> str:
        failed, scenes = self.summary.failed, self.summary.scenes
        if len(scenes) == 1 or failed[0] not in scenes:
            return str(failed[0].error)
        count = sum(scene.status == "failed" for scene in scenes)
        return f"{count} of {len(scenes)} scenes failed, the first because: {failed[0].error}"


def _table(heading: str, outcomes: tuple[Outcome, ...]) -> str:
    shares = "Confidence", "Distrust", "Unfamiliar", "Layover", "Shadow"
    rows = [(heading, "Date", "Status", "Time", *shares, "Classes"), *map(_row, outcomes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shown = [i for i in range(len(widths)) if any(row[i] for row in rows[1:])]
    return "\n".join("  ".join(row[i].ljust(widths[i]) for i in shown).rstrip() for row in rows)


def _row(scene: Outcome) -> tuple[str, ...]:
    return (
        scene.name,
        "" if not scene.date or scene.date.startswith(scene.name) else scene.date,
        scene.status,
        f"{scene.seconds:.1f} s",
        "" if scene.mean_confidence is None else f"{scene.mean_confidence:.2f}",
        "" if scene.distrust is None else f"{scene.distrust:.1%}",
        "" if scene.unfamiliar_share is None else f"{scene.unfamiliar_share:.1%}",
        *("" if s is None else f"{s:.1%}" for s in (scene.layover_share, scene.shadow_share)),
        ", ".join(f"{c['name']}: {_extent(c)}" for c in scene.classes if c["pixels"]),
    )


def _extent(figures: dict[str, Any]) -> str:
    if (area := figures["area_km2"]) is None:
        return f"{figures['pixels']:,} px"
    return f"{area:,.0f} km²" if area >= 1000 else f"{area:.3g} km²"


def outcomes_of(files: Sequence[File]) -> tuple[Outcome, ...]:
    """A row for each date of each file."""
    return tuple(outcome for file in files for outcome in _rows(file, len(files)))


def _rows(file: File, among: int) -> Iterator[Outcome]:
    blank = Outcome(file.name, file.source, "pending", round(file.seconds, 3), file.pixels)
    if isinstance(file.result, Failure):
        yield failed_row(blank, file.result, among)
    elif file.result is None:
        yield replace(blank, memory=file.memory)
    else:
        assert file.target
        outputs = [file.result["products"][0], *file.target.side_outputs]
        places = {output: file.target.place_of(output) for output in outputs}
        status: Status = "made" if file.is_new else "skipped"
        done = replace(blank, status=status, files=places, kept=file.result.get("kept"))
        yield from (_described(done, date) for date in file.result.get("dates", [file.result]))


def failed_row(blank: Outcome, failure: Failure, among: int) -> Outcome:
    """The cause is logged if the row is one `among` several, since a table has no room for it."""
    if failure.kind == "outside":
        return replace(blank, status="outside", error=failure.text)
    if failure.traceback and among == 1:
        raise RuntimeError(failure.traceback)
    text = f"{blank.name}: {failure.text}" if failure.traceback else failure.text
    if among > 1:
        log.error("%s", text)
    return replace(blank, status="failed", error=text)


def _described(outcome: Outcome, record: Record) -> Outcome:
    warnings, classes = list(record.get("warnings", ())), record.get("classes", [])
    if "classes" in outcome.files and classes and not any(each["pixels"] for each in classes):
        warnings.append("Every pixel is nodata.")
    if (share := record.get("unfamiliar_share") or 0) > _WORRYING_SHARE:
        warnings.append(f"{share:.0%} of it is unlike every class: check the units, or label it.")
    return replace(
        outcome,
        pixels=record["pixels"],
        time=record.get("time"),
        date=record.get("day"),
        classes=classes,
        mean_confidence=record.get("mean_confidence"),
        distrust=record.get("distrust"),
        unfamiliar_share=record.get("unfamiliar_share"),
        layover_share=record.get("layover_share"),
        shadow_share=record.get("shadow_share"),
        warnings=warnings,
    )
