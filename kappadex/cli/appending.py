"""`append`."""

from argparse import Namespace
from collections.abc import Iterator

from kappadex.cli.commands import settings_of, show
from kappadex.cli.lines import open_lines, read_lines
from kappadex.cli.reporting import Meter
from kappadex.cli.sessions import session
from kappadex.schema.changes import Change
from kappadex.schema.errors import BadInput
from kappadex.schema.positions import Position, encode_token
from kappadex.service import appending


def append(options: Namespace) -> int:
    settings, meter = settings_of(options, existing=False), Meter()
    with open_lines(options.file) as file:
        try:
            total = sum(1 for _ in read_lines(file, options.file, Change))
        except BadInput as error:
            raise BadInput(str(error), hint="Nothing was appended.") from error
        changes = (
            appending.with_defaults(settings, change) for change in read_lines(file, options.file, Change)
        )
        with session(settings, "catalog") as index:

            def positions() -> Iterator[Position]:
                logged = appending.append(index, changes, bulk=total > appending.BULK_CHANGES)
                for done, (_, position) in enumerate(logged, 1):
                    if done % 200 == 0:
                        meter.update("Appending", "changes", done, total - done)
                    yield position

            token = encode_token(positions())
    meter.clear()
    return show(options, {"token": token, "changes": total})
