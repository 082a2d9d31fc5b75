"""One index: its settings and its parts. Nothing above this knows which adapters are in use."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, Self

from kappadex.log.factory import open_log, open_store
from kappadex.log.mirror import Mirror
from kappadex.log.replay_reader import log_ends
from kappadex.projections.catalog.facts import get_fact, set_problem
from kappadex.projections.catalog.generations import (
    Generation,
    change_generation,
    get_generation,
    list_generations,
)
from kappadex.projections.catalog.locks import SharedLock
from kappadex.projections.catalog.opening import open_catalog
from kappadex.projections.foreground import Foreground
from kappadex.projections.lazy import Parts
from kappadex.projections.lookout import Lookout
from kappadex.projections.pulse import Pulse
from kappadex.schema.errors import Damaged, KappadexError, Outage
from kappadex.schema.positions import Stream
from kappadex.schema.settings import Settings
from kappadex.schema.specs import Spec

if TYPE_CHECKING:
    from kappadex.log.event_log import EventLog
    from kappadex.log.store import Store
    from kappadex.projections.chunking.factory import Chunk
    from kappadex.projections.embed.embedder import Embedder
    from kappadex.projections.extract.factory import Extracted, Extractor
    from kappadex.projections.vectors.collection import Vectors

logger = logging.getLogger(__name__)


class Index:
    """Parts open on first use, so a command pays only for those that it needs."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalog = open_catalog(settings)
        self.pulse = Pulse()
        self.foreground = Foreground()
        self.stop = threading.Event()
        self.lookout = Lookout(self.catalog, self.pulse, self.stop)
        self.ready = threading.Event()
        """Set once searches are safe: the log as of the start is accepted, and the collection is probed."""
        self.scanned = threading.Event()
        """Set once each source has been scanned."""
        self.suspect = threading.Event()
        """Set by whoever finds a collection damaged."""
        self.upkeep_lock = self._lock("upkeep")
        """Held while collections are filled, swept or dropped."""
        self.replay_lock = self._lock("replay")
        """Held by a rebuild, a switch or a drill."""
        self._parts = Parts()
        self._tools = Parts()

    def _lock(self, name: str) -> AbstractContextManager[object]:
        """With a Chroma server, no one process owns the collections."""
        return SharedLock(self.catalog, name, self.stop) if self.settings.vectors.url else threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tools.close()
        self._parts.close()
        self.catalog.close()

    @property
    def store(self) -> Store:
        return self._parts.get("store", lambda: open_store(self.settings))

    @property
    def log(self) -> EventLog:
        return self._parts.get("log", lambda: open_log(self.settings, self.store))

    @property
    def mirror(self) -> Mirror:
        return self._parts.get("mirror", lambda: Mirror(self.log, self.store))

    @property
    def vectors(self) -> Vectors:
        def opening() -> Vectors:
            from kappadex.projections.vectors.factory import open_vectors

            with self.catalog.read() as connection:
                return open_vectors(self.settings, get_fact(connection, "index_id"))

        return self._parts.get("vectors", opening)

    def ends(self) -> dict[Stream, int]:
        """The end of the log, over all epochs."""
        return self._parts.get("earlier epochs", lambda: log_ends(self.log, self.store)) | self.log.ends()

    def generations(self) -> dict[int, Generation]:
        with self.catalog.read() as connection:
            return list_generations(connection)

    def generation(self, number: int | None = None) -> Generation:
        """The live one by default."""
        with self.catalog.read() as connection:
            return get_generation(connection, number)

    def change_generation(self, number: int, **fields: Any) -> None:
        with self.catalog.write() as connection:
            change_generation(connection, number, **fields)
        self.pulse.beat()

    def suspect_if(self, error: Exception) -> None:
        """Have the collections probed soon, if that is what a Chroma call's error calls for."""
        if isinstance(error, Damaged):
            self.suspect.set()

    def embedder(self, spec: Spec) -> Embedder:
        from kappadex.projections.embed.factory import open_embedder

        name = spec.embedder.model_dump_json()
        return self._tools.get(name, lambda: open_embedder(spec.embedder, self.settings.embedder))

    def extractor(self, spec: Spec) -> Extractor:
        from kappadex.projections.extract.factory import open_extractor

        name = spec.extractor.model_dump_json()
        return self._tools.get(name, lambda: open_extractor(spec.extractor, self.settings.extractor))

    def chunker(self, spec: Spec) -> Callable[[Extracted], list[Chunk]]:
        from kappadex.projections.chunking.factory import open_chunker

        name = spec.model_dump_json()
        return self._tools.get(name, lambda: open_chunker(spec.chunker, self.embedder(spec).tokenizer))

    def keep_tools(self, specs: list[Spec]) -> None:
        """Unload the models and parsers that none of these specs use."""
        parts = (part for spec in specs for part in (spec, spec.embedder, spec.extractor))
        self._tools.close(keeping={part.model_dump_json() for part in parts})

    def report(self, part: str, error: Exception | None) -> None:
        """Show a part's trouble in `status` and, when it starts or changes, in the process's log. None ends it."""
        expected = error is None or isinstance(error, KappadexError)
        cause = None if error is None else str(error) if expected else f"Internal {type(error).__name__}."
        news = error is not None
        with suppress(Outage):
            news = set_problem(self.catalog, part, cause)
        if news:
            self.pulse.beat()
            level = logging.WARNING if error else logging.INFO
            trace = None if expected else error
            logger.log(level, "%s: %s", part, cause or "working again.", exc_info=trace, extra={"part": part})
