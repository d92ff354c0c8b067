"""From the files of a run to the rows of its summary."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from artex_scale.compute.batch import File
from artex_scale.compute.files import Failure
from artex_scale.jobs.summary import Outcome
from artex_scale.write.record import Record

log = logging.getLogger(__name__)

#: A scene with more unfamiliar pixels than this gets a warning.
_WORRYING_SHARE = 0.25
#: So does one of which this much is expected to be wrong.
_WORRYING_DISTRUST = 0.2


def outcomes_of(
    name: str, source: str, files: list[File] | Failure, among: int
) -> Iterator[Outcome]:
    """A row for each date of each file of one item, which is one `among` so many in the run."""
    for file in [File(name, result=files)] if isinstance(files, Failure) else files:
        blank = Outcome(file.name, source, "pending", round(file.seconds, 3), file.pixels)
        if isinstance(file.result, Failure):
            yield _failed(blank, file.result, among)
        elif file.result is None:
            yield replace(blank, memory=file.memory)
        else:
            assert file.target
            outputs = [file.result["products"][0], *file.target.side_outputs]
            places = {output: file.target.place_of(output) for output in outputs}
            done = replace(blank, status="made" if file.is_new else "skipped", files=places)
            yield from (_described(done, date) for date in file.result.get("dates", [file.result]))


def _failed(blank: Outcome, failure: Failure, among: int) -> Outcome:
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
    if classes and not any(figures["pixels"] for figures in classes):
        warnings.append("Every pixel is nodata.")
    if (share := record.get("unfamiliar_share") or 0) > _WORRYING_SHARE:
        warnings.append(f"{share:.0%} of it is unlike every class: check the units, or label it.")
    elif (distrust := record.get("distrust") or 0) > _WORRYING_DISTRUST:
        warnings.append(f"About {distrust:.0%} of it may be wrong: look it over, or label it.")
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
