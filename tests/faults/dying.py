"""python -m tests.faults.dying POINT ARGUMENT...: a kappadex command that SIGKILLs itself inside an adapter."""

import os
import signal
import sys
from contextlib import contextmanager
from functools import partialmethod

from kappadex.cli.main import main
from kappadex.log.folder_store import FolderStore
from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.generations import list_generations
from kappadex.projections.embed.local import LocalEmbedder
from kappadex.projections.index import Index
from kappadex.projections.vectors.chroma import ChromaCollection
from kappadex.projections.vectors.embedded import EmbeddedVectors


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def around(owner, method, wrapper):
    """`wrapper` gets the object, the real method and the arguments."""
    setattr(owner, method, partialmethod(wrapper, getattr(owner, method)))


def after(owner, method, when=lambda *_: True):
    def wrapper(self, real, *arguments):
        result = real(self, *arguments)
        return die() if when(*arguments) else result

    around(owner, method, wrapper)


def after_chunking():
    around(Index, "chunker", lambda self, real, spec: lambda extracted: die(real(self, spec)(extracted)))


def half_way_through_chroma():
    around(ChromaCollection, "write", lambda self, real, rows: die(real(self, rows[: len(rows) // 2])))


def inside_mirror_upload():
    def put(self, real, objects):
        if any(key.startswith("mirror/") for key in objects):
            die(real(self, dict([min(objects.items())])))
        real(self, objects)

    around(FolderStore, "put", put)


def at_commit(state, *, committed):
    """At the first transaction that leaves the generations in this state."""

    @contextmanager
    def write(self, real):
        with real(self) as connection:
            yield connection
            reached = any(map(state, list_generations(connection).values()))
            if reached and not committed:
                die()
        if reached:
            die()

    around(Database, "write", write)


def switched(generation):
    return generation.live and generation.number > 1


POINTS = {
    "after fetch": lambda: after(FolderStore, "get", lambda key: key.startswith("payloads/")),
    "after chunking": after_chunking,
    "after embedding": lambda: after(LocalEmbedder, "embed_passages"),
    "half way through Chroma": half_way_through_chroma,
    "before publication": lambda: after(ChromaCollection, "write"),
    "before old chunks are removed": lambda: around(ChromaCollection, "remove", die),
    "inside mirror upload": inside_mirror_upload,
    "while the switch holds the builds": lambda: at_commit(lambda g: g.record.held_until, committed=True),
    "before the switch commits": lambda: at_commit(switched, committed=False),
    "after the switch commits": lambda: at_commit(switched, committed=True),
    "after payloads are removed": lambda: after(FolderStore, "remove"),
    "before the old collection is dropped": lambda: around(
        EmbeddedVectors, "drop", lambda self, real, name: die() if name in self.names() else real(self, name)
    ),
    "after the new epoch is noted": lambda: after(
        FolderStore, "put", lambda objects: any(key.startswith("epochs/") for key in objects)
    ),
}

if __name__ == "__main__":
    POINTS[sys.argv[1]]()
    main(sys.argv[2:])
