"""A Capture over a real log and store, with its state in a dict."""

import json
from collections import defaultdict

from kappadex.log.folder_store import FolderStore
from kappadex.log.payloads import fetch_payload
from kappadex.log.sqlite_log import SqliteLog
from kappadex.log.writer import write_changes
from kappadex.schema.fold import Fold, fold, payload_ref_of, place
from kappadex.schema.settings.source_base import BaseSourceSettings


class Crash(BaseException):
    """Stands for a kill, so no `except Exception` may catch it."""


class MemoryCapture:
    """Set `crash_after` to n to let n commits that hold changes pass, and crash the next after its append."""

    def __init__(self, folder, settings=None, name="docs"):
        folder.mkdir(parents=True, exist_ok=True)
        self.log = SqliteLog(folder / "log.db", 2)
        self.store = FolderStore(folder / "store")
        self.settings = settings or BaseSourceSettings()
        self.name = name
        self.epoch = 0
        self.state = {}
        self.commits = []  # the events of each commit that had any
        self.problems = {}
        self.skipped = {}
        self.confirmation = False
        self.crash_after = None

    def commit(self, changes, state=None):
        logged = []
        if changes:
            logged = write_changes(self.log, self.store, list(map(self._with_defaults, changes)), bulk=False)
            self.commits.append([entry.event for entry in logged])
            if self.crash_after == 0:
                self.crash_after = None
                raise Crash
            if self.crash_after is not None:
                self.crash_after -= 1
        for key, value in json.loads(json.dumps(dict(state or {}))).items():
            if value is None:
                self.state.pop(key, None)
            else:
                self.state[key] = value
        return logged

    def _with_defaults(self, change):
        update = {} if "tenant" in change.model_fields_set else {"tenant": self.settings.tenant}
        if change.op == "upsert":
            update["metadata"] = self.settings.metadata | change.metadata
            update["acl"] = self.settings.acl if change.acl is None else change.acl
        return change.model_copy(update=update)

    def get(self, keys):
        return json.loads(json.dumps({key: self.state[key] for key in keys if key in self.state}))

    def items(self, prefix=""):
        return iter(self.get(sorted(key for key in self.state if key.startswith(prefix))).items())

    def entities(self):
        return iter(self.live())

    def payload(self, entity, payload_ref):
        return fetch_payload(self.store, entity.key, payload_ref)

    def report(self, *, problems, skipped):
        self.problems, self.skipped = dict(problems), dict(skipped)

    def confirmed(self):
        given, self.confirmation = self.confirmation, False
        return given

    # The rest is for tests to look at.

    @property
    def events(self):
        return [event for commit in list(self.commits) for event in commit]

    def live(self):
        """The fold of each entity that is not deleted."""
        folds, seen = defaultdict(Fold), set()
        for event in self.events:
            if event.event_id is None or (event.entity, event.event_id) not in seen:
                seen.add((event.entity, event.event_id))
                state = folds[event.entity]
                folds[event.entity] = fold(state, event, place(state, event))
        return {entity: state for entity, state in folds.items() if state.allows(state.content)}

    def documents(self):
        """The payload of each entity that is not deleted."""
        return {
            entity: self.payload(entity, payload_ref_of(state.content))
            for entity, state in self.live().items()
        }

    def texts(self):
        """The text of each entity_id that is not deleted."""
        return {entity.entity_id: payload.content.decode() for entity, payload in self.documents().items()}

    def close(self):
        self.log.close()
