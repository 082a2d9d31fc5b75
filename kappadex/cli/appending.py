"""`append`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator

from kappadex.cli.commands import note_work_left, settings_of, show
from kappadex.cli.lines import open_lines, read_lines
from kappadex.cli.reporting import Meter
from kappadex.cli.sessions import session
from kappadex.projections.index import Index
from kappadex.schema.changes import Change
from kappadex.schema.errors import BadInput, Outage
from kappadex.schema.positions import Position, encode_token
from kappadex.service import appending


def append(options: Namespace) -> int:
    settings = settings_of(options, existing=False)
    with open_lines(options.file) as file:
        try:
            total = sum(1 for _ in read_lines(file, options.file, Change))
        except BadInput as error:
            raise type(error)(str(error), hint="Nothing was appended.") from error
        changes = (
            appending.with_defaults(settings, change) for change in read_lines(file, options.file, Change)
        )
        with session(settings, "catalog") as index:
            token = encode_token(_log(index, changes, total))
    show(options, {"token": token, "changes": total})
    if total:
        note_work_left(options, settings)
    return 0


def _log(index: Index, changes: Iterable[Change], total: int) -> Iterator[Position]:
    meter, done = Meter(), 0
    try:
        for _, position in appending.append(index, changes, bulk=total > appending.BULK_CHANGES):
            done += 1
            if done % 200 == 0:
                meter.update("Appending", "changes", done, total - done)
            yield position
    except (KeyboardInterrupt, Outage) as error:
        raise Outage(
            f"{str(error) or 'Stopped.'} At least the first {done:,} of {total:,} changes are in the log.",
            hint="Append the whole file again: repeats embed nothing twice.",
        ) from error
    finally:
        meter.clear()
