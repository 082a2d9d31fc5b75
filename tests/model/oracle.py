"""What the docs promise, worked out from a plain list of changes. It imports nothing from kappadex."""

from typing import NamedTuple

NO_VERSION = -1


class Step(NamedTuple):
    rank: tuple[int, int]
    """The version, and how many changes without one have followed it."""
    change: dict

    @property
    def revision(self):
        version, count = self.rank
        if version == NO_VERSION:
            return str(count)
        return f"{version}+{count}" if count else str(version)


class History:
    """One entity's changes."""

    def __init__(self, changes=()):
        self.steps = []
        for change in changes:
            self.add(change)

    def add(self, change):
        if "version" in change:
            self.steps.append(Step((change["version"], 0), change))
        elif "event_id" not in change or all(
            step.change.get("event_id") != change["event_id"] for step in self.steps
        ):
            version, count = max((step.rank for step in self.steps), default=(NO_VERSION, 0))
            self.steps.append(Step((version, count + 1), change))

    def standing(self):
        """The upserts above every delete and erase, oldest first."""
        removals = [step.rank for step in self.steps if step.change["op"] in ("delete", "erase")]
        return [step for step in self._upserts() if all(step.rank > removal for removal in removals)]

    def readers(self, before=None):
        """The reader list, now or just before a rank. None if there never was one."""
        lists = [s for s in self.steps if "acl" in s.change and (before is None or s.rank < before)]
        if not lists:
            return None
        newest = max(step.rank for step in lists)
        named = [set(s.change["acl"]) for s in lists if s.rank == newest and "*" not in s.change["acl"]]
        return sorted(set.intersection(*named)) if named else ["*"]

    def shows(self, upsert, principals):
        """Whether a caller may see the text of this upsert."""
        later = [step.rank for step in self._upserts() if step.rank > upsert.rank]
        lists = [self.readers(), *([self.readers(before=min(later))] if later else [])]
        allowed = all(readers is None or {"*", *principals} & set(readers) for readers in lists)
        return allowed and upsert in self.standing()

    def _upserts(self):
        return sorted((step for step in self.steps if step.change["op"] == "upsert"), key=lambda s: s.rank)
