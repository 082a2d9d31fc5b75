"""What a source could not capture. Kept in its state, so that `status` still shows it after a restart."""

from collections.abc import Collection

from kappadex.schema.errors import Refused
from kappadex.sources.source import Capture

_PREFIX = "problem/"


class Problems:
    def __init__(self, capture: Capture, dismissed: Collection[str]) -> None:
        self._capture = capture
        self._dismissed = frozenset(dismissed)
        self.causes: dict[str, str] = {key.removeprefix(_PREFIX): why for key, why in capture.items(_PREFIX)}
        self._unsaved: dict[str, str | None] = {}
        self._reported = False
        self._held: Refused | None = None
        for name in self._dismissed:
            self.clear(name)

    def note(self, name: str, cause: str | None) -> None:
        """Record why `name` could not be captured or, given None, that it now was."""
        if name in self._dismissed:
            cause = None
        if self.causes.get(name) == cause:
            return
        if cause is None:
            del self.causes[name]
        else:
            self.causes[name] = cause
        self._unsaved[_PREFIX + name] = cause
        self._reported = False

    def clear(self, name: str) -> None:
        self.note(name, None)

    def hold(self, name: str, refusal: Refused) -> None:
        """Show held deletes. They stop nothing else, so they are raised only at the end of a sync."""
        self.note(name, str(refusal))
        self._held = refusal

    def raise_held(self) -> None:
        if self._held:
            raise self._held

    def take(self) -> dict[str, str | None]:
        """The state entries to commit with the cursor that passes these problems."""
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def report(self) -> None:
        if unsaved := self.take():
            self._capture.commit([], unsaved)
        if not self._reported:
            self._capture.report(problems=self.causes, skipped={})
            self._reported = True
