"""Opens the configured store and log, and checks that they belong together."""

from pathlib import Path
from typing import Protocol

from kappadex.log.epochs import RESTORE, Epoch, epoch_key, missing_epoch, read_epochs
from kappadex.log.event_log import EventLog
from kappadex.log.folder_store import FolderStore, make_private_folder
from kappadex.log.mirror import epoch_ends
from kappadex.log.segments import epoch_prefix
from kappadex.log.sqlite_log import SqliteLog
from kappadex.log.store import Store
from kappadex.schema.errors import Outage, Refused
from kappadex.schema.settings import Settings
from kappadex.schema.settings.storage import S3_URL, SQLITE

_EMPTY_LOG = "Move that log away or point [log] url at a new one, then run `kappadex restore`."


class _Log(EventLog, Protocol):
    """A log whose `epoch` is still to be set."""

    name: str
    identity: str


def open_store(settings: Settings) -> Store:
    _make_data_folder(settings)
    url = settings.store.url
    if url and S3_URL.fullmatch(url):
        from kappadex.log.s3_store import S3Store

        return S3Store(settings.store)
    return FolderStore(Path(url) if url else settings.data_dir / "store")


def open_log(settings: Settings, store: Store, *, new_epoch: bool = False) -> EventLog:
    """Open the log of the newest epoch. With `new_epoch`, an empty other log begins the next one."""
    _make_data_folder(settings)
    log = _connect(settings, create=new_epoch or not read_epochs(store))
    try:
        if "partitions" in settings.log.model_fields_set and settings.log.partitions != log.partitions:
            raise Refused(
                f"The log at {log.name} has {log.partitions} partitions, not {settings.log.partitions}.",
                hint=f"The count is fixed once a log exists: set [log] partitions = {log.partitions}.",
            )
        _join_epoch(log, store, new_epoch)
    except BaseException:
        log.close()
        raise
    return log


def _make_data_folder(settings: Settings) -> None:
    try:
        make_private_folder(settings.data_dir)
    except OSError as error:
        raise Outage(f"Cannot create the data folder {settings.data_dir}: {error.strerror}.") from error


def _connect(settings: Settings, *, create: bool) -> _Log:
    url = settings.log.url
    if url and not url.startswith(SQLITE):
        from kappadex.log.kafka_log import KafkaLog

        return KafkaLog(settings.log, create=create)
    path = Path(url.removeprefix(SQLITE)) if url else settings.data_dir / "log.db"
    if not create and not path.exists():
        raise Refused(f"There is no log at {path}, but the store has a history.", hint=RESTORE)
    return SqliteLog(path, settings.log.partitions)


def _join_epoch(log: _Log, store: Store, new_epoch: bool) -> None:
    # Read before the epochs: another process that is starting writes its epoch, then its events.
    holds_events = any(log.ends().values())
    epochs = read_epochs(store)
    if epochs:
        log.epoch = epochs[-1].epoch
        problem = _mismatch(log, store, epochs[-1])
        if problem is None:
            return
        if holds_events:
            raise Refused(f"{problem} It holds events, so it cannot begin a new epoch.", hint=_EMPTY_LOG)
        if not new_epoch:
            raise Refused(problem, hint=RESTORE)
    elif holds_events:
        raise Refused(
            f"The log at {log.name} holds events, but the store knows nothing of it.",
            hint="The store is lost or is another one: check [store] url.",
        )
    log.epoch = len(epochs)
    key = epoch_key(log.epoch)
    if any(store.list(epoch_prefix(log.epoch))) and store.get(key) is None:
        raise missing_epoch(log.epoch)
    # Processes that start together share one log, so they write the same bytes.
    store.put({key: Epoch(epoch=log.epoch, partitions=log.partitions, log_id=log.identity).encode()})


def _mismatch(log: _Log, store: Store, epoch: Epoch) -> str | None:
    if log.identity != epoch.log_id:
        return (
            f"The log at {log.name} is not the one that the store belongs to: it was replaced or recreated."
        )
    if log.partitions != epoch.partitions:
        return f"The log at {log.name} had {epoch.partitions} partitions, and now has {log.partitions}."
    mirrored = epoch_ends(store, epoch.epoch, epoch.partitions)
    for stream, end in log.ends().items():
        if end < mirrored[stream]:
            return (
                f"The log at {log.name} has lost events: stream {stream} ends at {end},"
                f" and its mirror at {mirrored[stream]}."
            )
    return None
