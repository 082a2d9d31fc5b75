"""Settings to a frozen spec, and a spec to an extractor. Imports no parser."""

from functools import cache
from importlib import metadata

from kappadex.projections.extract.child import Child
from kappadex.projections.extract.extracted import Extracted
from kappadex.projections.extract.parsers import PARSERS, parse, split_media_type
from kappadex.schema.errors import BadDocument
from kappadex.schema.plugins import load_plugin
from kappadex.schema.settings.chunking import ExtractorSettings
from kappadex.schema.specs import ExtractorSpec

__all__ = ["Extracted", "Extractor", "open_extractor", "resolve_extractor"]

VERSION = 1
_LIBRARIES = (
    "docutils",
    "pypdfium2",
    "python-calamine",
    "python-docx",
    "python-pptx",
    "selectolax",
    "turbohtml",
)
version = cache(metadata.version)


def resolve_extractor(settings: ExtractorSettings) -> ExtractorSpec:
    libraries = {name: version(name) for name in _LIBRARIES}
    return ExtractorSpec(version=VERSION, libraries=libraries, plugins=settings.plugins)


class Extractor:
    """Safe for several threads. The child process starts with the first document that needs it."""

    def __init__(self, spec: ExtractorSpec, settings: ExtractorSettings) -> None:
        self._plugins = spec.plugins
        self._child = Child(settings.timeout_seconds, settings.memory_mib)

    def is_quick(self, media_type: str) -> bool:
        """Whether `extract` answers in this process and in linear time, if only to refuse the type."""
        bare, _ = split_media_type(media_type)
        return bare not in self._plugins and (bare not in PARSERS or PARSERS[bare].quick)

    def extract(self, content: bytes, media_type: str) -> Extracted:
        """Raise BadDocument with the reason, or Outage where the document is not to blame."""
        bare, charset = split_media_type(media_type)
        if not self.is_quick(media_type):
            return self._child.extract(content, bare, charset, self._plugins.get(bare))
        if bare not in PARSERS:
            raise BadDocument(
                f"There is no extractor for the media type {bare!r}.",
                hint="Send the text, or name an extractor under [extractor.plugins].",
            )
        return parse(content, bare, charset)

    def close(self) -> None:
        self._child.close()


def open_extractor(spec: ExtractorSpec, settings: ExtractorSettings) -> Extractor:
    """A spec from other library versions opens too: comparing specs tells that a rebuild is due."""
    for name in spec.plugins.values():
        load_plugin(name)  # a misspelt name is a wrong setting, and must not park documents
    return Extractor(spec, settings)
