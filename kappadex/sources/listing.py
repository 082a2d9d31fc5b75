"""What a look at a folder or a bucket found, and which of its files count as documents."""

import re
import unicodedata
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from kappadex.schema import limits
from kappadex.schema.errors import BadInput
from kappadex.schema.media_types import media_type_of
from kappadex.schema.settings.sources import ListedSourceSettings

_TEMPORARY_STARTS = (".", "~$")
_TEMPORARY_ENDS = ("~", "#", ".tmp", ".swp", ".part", ".crdownload", "___jb_tmp___", "___jb_old___")


class Item(NamedTuple):
    locator: str
    """The path or key, as its owner spells it."""
    stamp: str
    """Differs whenever the content may."""
    size: int


class Content(NamedTuple):
    data: bytes
    stamp: str
    """Empty if a later write could leave the stamp as it is."""
    modified_at: float | None


def entity_id_of(path: str) -> str:
    """Under the C locale, Python leaves a UTF-8 name's bytes undecoded."""
    if path.isascii():
        return path
    return unicodedata.normalize(
        "NFC", path.encode(errors="surrogateescape").decode(errors="surrogateescape")
    )


def within(path: str, folders: Container[str]) -> bool:
    """Whether `path` is one of the folders or lies below one. The top folder is ""."""
    while path not in folders:
        if not path:
            return False
        path = path.rpartition("/")[0]
    return True


def too_large(size: int) -> str | None:
    if size <= limits.DOCUMENT_BYTES:
        return None
    return f"It is {size:,} bytes; the limit is {limits.DOCUMENT_BYTES:,}."


@dataclass
class Listing:
    """All that there is at `paths` and below `folders`. Every key is an entity_id."""

    folders: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)
    items: dict[str, Item] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """The type of each file that is no document."""
    problems: dict[str, str] = field(default_factory=dict)
    """Why something cannot be captured. Nothing at or below it is deleted."""

    def add(self, entity_id: str, item: Item) -> None:
        name = entity_id.rpartition("/")[2]
        if media_type_of(name) is None:
            extension = re.search(r"\.[0-9a-z]{1,12}$", name.lower())
            self.skipped[entity_id] = extension[0] if extension else "other"
        elif cause := _unfit(entity_id) or too_large(item.size):
            self.problems[entity_id] = cause
        elif (other := self.items.setdefault(entity_id, item)) is not item and other.stamp != item.stamp:
            self.problems[entity_id] = (
                "Two files have this name in different Unicode forms, and only one is indexed. Rename one."
            )
            self.items[entity_id] = max(item, other)  # whichever order they are listed in

    def covered(self, entity_ids: Collection[str]) -> Iterable[str]:
        """Those of the ids that this listing speaks for."""
        if "" in self.folders:
            return list(entity_ids)
        exact = [path for path in self.paths if path in entity_ids]
        return (
            {*exact, *(path for path in entity_ids if within(path, self.folders))} if self.folders else exact
        )


def _unfit(entity_id: str) -> str | None:
    if len(entity_id) > limits.ENTITY_ID_CHARACTERS:
        return f"Its path is longer than {limits.ENTITY_ID_CHARACTERS:,} characters."
    if not entity_id.isprintable() and re.search("[\0\ud800-\udfff]", entity_id):
        return "Its name is not valid Unicode. Rename it."
    return None


class Selection:
    """Leaves out what is hidden, an editor's temporary, excluded or not included."""

    def __init__(self, settings: ListedSourceSettings) -> None:
        self._include = _patterns("include", settings.include)
        self._exclude = _patterns("exclude", settings.exclude)

    def takes_folder(self, path: str, name: str) -> bool:
        return not name.startswith(".") and not (self._exclude and self._exclude.match_file(path + "/"))

    def takes_file(self, path: str, name: str) -> bool:
        if name.startswith(_TEMPORARY_STARTS) or name.endswith(_TEMPORARY_ENDS):
            return False
        if self._exclude and self._exclude.match_file(path):
            return False
        return not self._include or self._include.match_file(path)

    def reaches(self, folder: str) -> bool:
        """Whether a walk from the top would enter the folder."""
        while folder:
            parent, _, name = folder.rpartition("/")
            if not self.takes_folder(folder, name):
                return False
            folder = parent
        return True


def _patterns(key: str, patterns: tuple[str, ...]) -> GitIgnoreSpec | None:
    try:
        return GitIgnoreSpec.from_lines(map(entity_id_of, patterns)) if patterns else None
    except (ValueError, re.error) as error:
        raise BadInput(f"A source's `{key}` has a malformed pattern: {error}.") from error
