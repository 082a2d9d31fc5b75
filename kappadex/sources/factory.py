"""Makes a source from its settings, importing only what that source needs."""

from collections.abc import Sequence
from pathlib import Path

from kappadex.schema.errors import BadInput, KappadexError
from kappadex.schema.plugins import load_plugin
from kappadex.schema.settings.sources import PluginSourceSettings, SourceSettings
from kappadex.sources.source import Source


def open_source(settings: SourceSettings, *, ignore: Sequence[Path]) -> Source | None:
    """None for a source that only the API writes to. A folder source skips the folders in `ignore`."""
    if isinstance(settings, PluginSourceSettings):
        return _open_plugin(settings)
    match settings.type:
        case "api":
            return None
        case "folder":
            from kappadex.sources.folder import FolderSource

            return FolderSource(settings, ignore)
        case "bucket":
            from kappadex.sources.bucket import BucketSource

            return BucketSource(settings)
        case "outbox":
            from kappadex.sources.outbox import OutboxSource

            return OutboxSource(settings)
        case "table":
            from kappadex.sources.table import TableSource

            return TableSource(settings)
        case "debezium":
            from kappadex.sources.debezium import DebeziumSource

            return DebeziumSource(settings)
        case "topic":
            from kappadex.sources.topic import TopicSource

            return TopicSource(settings)


def _open_plugin(settings: PluginSourceSettings) -> Source:
    make = load_plugin(settings.type)
    try:
        source: Source = make(settings)
    except KappadexError:
        raise
    except Exception as error:
        raise BadInput(
            f"{settings.type} could not make a source: {type(error).__name__}: {error}.",
            hint="It is called with the source's settings; check its `options`.",
        ) from error
    if not all(callable(getattr(source, method, None)) for method in ("sync", "follow")):
        raise BadInput(
            f"{settings.type} did not make a source.", hint="It needs `sync` and `follow` methods."
        )
    return source
