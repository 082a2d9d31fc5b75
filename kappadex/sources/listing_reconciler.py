"""Brings the log in line with listings of a folder or a bucket."""

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from threading import Event
from typing import Any

import orjson

from kappadex.schema.changes import Change
from kappadex.schema.entities import EVERYONE, Readers
from kappadex.schema.media_types import media_type_of
from kappadex.schema.settings.source_base import BaseSourceSettings
from kappadex.sources.guard import FEW, check_mass_delete, is_mass_delete, require_confirmation
from kappadex.sources.listing import Content, Item, Listing, within
from kappadex.sources.listing_ledger import Entry, Ledger
from kappadex.sources.source import Capture

BATCH_CHANGES = 256
BATCH_BYTES = 8 * 1024 * 1024
RUN_OF_DELETES = 10
"""Fewer deletes than this in a row look like someone tidying up, and are not added together."""

Read = Callable[[Sequence[Item]], Iterable[Content | str | None]]
"""For each item its content, or why it cannot be read, or None if it has gone."""


class Reconciler:
    """`note` a listing, then `upsert_batch` and `delete_gone`. After an error, make a new one."""

    def __init__(
        self, capture: Capture, settings: BaseSourceSettings, place: str, read: Read, stop: Event
    ) -> None:
        self._stop = stop
        self._capture = capture
        self._settings = settings
        self._place = place
        self._read = read
        self._ledger = ledger = Ledger(capture, settings.tenant, place)
        ledger.update_header(had_readers=ledger.header.had_readers or settings.acl is not None)
        self._readers = self._wanted_readers()
        self._readers_digest = _short_digest(self._readers)
        self._metadata_digest = _short_digest(settings.metadata)
        self._newcomers = {
            entity_id for entity_id, entry in ledger.entries.items() if entry.episode == ledger.header.episode
        }
        self._problems: dict[str, str] = {}
        self._skipped: dict[str, str] = {}
        self._report_due = True
        self.unread: dict[str, Item] = {}
        self.gone: set[str] = set()
        self._apply_permissions()

    @property
    def known(self) -> int:
        return len(self._ledger.entries)

    def _wanted_readers(self) -> Readers | None:
        # The log keeps a list until another replaces it, so taking `acl` away has to be spelt out.
        if self._settings.acl is None and self._ledger.header.had_readers:
            return () if self._settings.require_readers else (EVERYONE,)
        return self._settings.acl

    def _apply_permissions(self) -> None:
        """Apply a changed `tenant` or `acl`, which must not wait for files that are missing or unreadable."""
        ledger = self._ledger
        for batch in _batches(ledger.other_tenants, self._stop):
            ledger.delete(batch)
        ledger.other_tenants = []
        if self._readers is None:
            return
        behind = [entry for entry in ledger.entries.values() if entry.readers != self._readers_digest]
        for batch in _batches(behind, self._stop):
            ledger.save(
                [entry._replace(readers=self._readers_digest) for entry in batch],
                [self._change(entry.entity_id, op="acl", acl=self._readers) for entry in batch],
            )

    def catch_up(self, listing: Listing, *, just_deleted: int = 0) -> int:
        """Capture all of a listing, with deletes ahead of the import where that is safe."""
        self.note(listing)
        lost = self.delete_gone(just_deleted=just_deleted)
        while self.unread and not self._stop.is_set():
            self.upsert_batch()
        return lost + self.delete_gone(just_deleted=just_deleted)

    def note(self, listing: Listing) -> None:
        """Work out what is to be read and what has gone."""
        entries = self._ledger.entries
        for entity_id in listing.covered(entries):
            if entity_id in listing.items or within(entity_id, listing.problems):
                self.gone.discard(entity_id)
            else:
                self.gone.add(entity_id)
        for entity_id in listing.covered(self.unread):
            del self.unread[entity_id]
        current = (self._place, self._metadata_digest)
        for entity_id, item in reversed(listing.items.items()):
            entry = entries.get(entity_id)
            if entry is None or entry.stamp != item.stamp or (entry.place, entry.metadata) != current:
                self.unread[entity_id] = item
        for notes, found in ((self._problems, listing.problems), (self._skipped, listing.skipped)):
            before = {entity_id: notes.pop(entity_id) for entity_id in listing.covered(notes)}
            notes.update(found)
            self._report_due |= before != found
        self._report()
        if not self.gone:
            self._end_episode()

    def upsert_batch(self) -> None:
        """Capture some of the unread files, those noted last first."""
        batch: dict[str, Item] = {}
        size = 0
        while self.unread and len(batch) < BATCH_CHANGES and size < BATCH_BYTES:
            entity_id, item = self.unread.popitem()
            batch[entity_id] = item
            size += item.size
        entries, changes = [], []
        for entity_id, content in zip(batch, self._read(list(batch.values())), strict=True):
            if isinstance(content, str):
                self._problems[entity_id] = content
                self._report_due = True
            elif content is not None:
                old = self._ledger.entries.get(entity_id)
                entry = self._entry(entity_id, content, old)
                entries.append(entry)
                if old is None or (old.digest, old.metadata) != (entry.digest, entry.metadata):
                    changes.append(self._upsert(entry, content, old))
        self._ledger.save(entries, changes)
        self._report()

    def _entry(self, entity_id: str, content: Content, old: Entry | None) -> Entry:
        if old is None and self.gone:
            self._newcomers.add(entity_id)
        return Entry(
            tenant=self._settings.tenant,
            entity_id=entity_id,
            place=self._place,
            stamp=content.stamp,
            digest=hashlib.sha256(content.data).hexdigest()[:32],
            metadata=self._metadata_digest,
            readers=self._readers_digest,
            episode=self._ledger.header.episode if entity_id in self._newcomers else 0,
        )

    def _upsert(self, entry: Entry, content: Content, old: Entry | None) -> Change:
        # Freshness counts from here, so only an edit has a time: a new file may be an old one moved in.
        modified_at = content.modified_at if old and old.digest != entry.digest else None
        occurred_at = None
        if modified_at is not None and modified_at <= time.time():
            occurred_at = datetime.fromtimestamp(modified_at, UTC)
        return self._change(
            entry.entity_id,
            content_base64=base64.b64encode(content.data).decode(),
            media_type=media_type_of(entry.entity_id),
            acl=self._readers if old is None or old.readers != entry.readers else self._settings.acl,
            occurred_at=occurred_at,
        )

    def _change(self, entity_id: str, **fields: Any) -> Change:
        return Change(source=self._capture.name, entity_id=entity_id, tenant=self._settings.tenant, **fields)

    def delete_gone(self, *, just_deleted: int = 0, cause: str | None = None) -> int:
        """Delete what has gone and return how many were lost, not moved. Raises Refused for a mass delete.

        While files are unread, any of which may be a moved one, a mass delete is left for a later call.
        `just_deleted` is what earlier calls returned, if this may be the rest of the same removal.
        """
        if not self.gone or self._stop.is_set():
            return 0
        ledger = self._ledger
        gone = [ledger.entries[entity_id] for entity_id in sorted(self.gone)]
        # Files that came while these deletes waited are not part of what there was, or a wrong mount
        # with enough files in it would outvote the guard.
        arrived = Counter(ledger.entries[entity_id].digest for entity_id in self._newcomers - self.gone)
        lost = (Counter(entry.digest for entry in gone) - arrived).total()
        earlier = just_deleted + ledger.header.just_deleted
        if lost == 0 or earlier + lost < RUN_OF_DELETES:
            earlier = 0
        deleting, known = earlier + lost, earlier + len(ledger.entries) - arrived.total()
        emptied = len(gone) == len(ledger.entries)
        elsewhere = next((entry.place for entry in gone if entry.place != self._place), None)
        if elsewhere or (is_mass_delete(deleting=deleting, known=known) and (emptied or deleting > FEW)):
            if self.unread:
                return 0
            ledger.update_header(just_deleted=earlier)
            if elsewhere:
                cause = f"they came from {elsewhere}, and the source now reads {self._place}"
                require_confirmation(self._capture, deleting=len(gone), known=known, cause=cause)
            else:
                cause = cause or self._cause(emptied)
                check_mass_delete(self._capture, deleting=deleting, known=known, cause=cause)
        for batch in _batches(gone, self._stop):
            ledger.delete(batch)
            self.gone.difference_update(entry.entity_id for entry in batch)
        if not self.gone:
            self._end_episode()
        return lost

    def _cause(self, emptied: bool) -> str:
        if emptied:
            return f"{self._place} is empty, or holds no file that the source takes"
        return f"their files are gone from {self._place}, or are now excluded"

    def _end_episode(self) -> None:
        episode = self._ledger.header.episode
        self._ledger.update_header(episode=episode + bool(self._newcomers), just_deleted=0)
        self._newcomers.clear()

    def _report(self) -> None:
        if self._report_due:
            problems = {
                path.encode(errors="backslashreplace").decode(): cause
                for path, cause in self._problems.items()
            }
            self._capture.report(problems=problems, skipped=Counter(self._skipped.values()))
            self._report_due = False


def _short_digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def _batches(entries: Sequence[Entry], stop: Event) -> Iterator[Sequence[Entry]]:
    for start in range(0, len(entries), BATCH_CHANGES):
        if stop.is_set():
            return
        yield entries[start : start + BATCH_CHANGES]
