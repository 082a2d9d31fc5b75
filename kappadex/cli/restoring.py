"""`restore`."""

from argparse import Namespace

from kappadex.cli.commands import settings_of
from kappadex.cli.reporting import log_to_stderr, showing_progress
from kappadex.cli.text import count
from kappadex.service import restoring


def restore(options: Namespace) -> int:
    log_to_stderr()
    report = restoring.restore(settings_of(options), showing_progress)
    log = f"A new log begins epoch {report.epoch}." if report.new_epoch else "The log was there, and is kept."
    lines = [
        f"The index holds {count(report.documents, 'document')} in {count(report.chunks, 'chunk')},"
        f" from {count(report.events, 'event')}. {log}",
        *([f"{report.failed:,} failed. See: kappadex failed list"] if report.failed else []),
        "Go on with: kappadex run",
    ]
    print(report.model_dump_json() if options.json else "\n".join(lines))
    return 1 if report.failed else 0
