"""kappadex.toml. Every key has a default, and an unknown key is an error."""

import tomllib
from pathlib import Path

from pydantic import Field, PrivateAttr, ValidationError

from kappadex.schema.entities import Name, SourceName
from kappadex.schema.errors import BadInput
from kappadex.schema.settings.answering import LiveSettings, QueryLogSettings
from kappadex.schema.settings.chunking import ChunkerSettings, ExtractorSettings
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.settings.paths import SettingsPath
from kappadex.schema.settings.service import ApiSettings, FreshnessSettings, IndexSettings
from kappadex.schema.settings.sources import SourceSettings
from kappadex.schema.settings.storage import CatalogSettings, LogSettings, StoreSettings, VectorsSettings
from kappadex.schema.validation import Model, explain_problems

FILE_NAME = "kappadex.toml"


class Settings(Model):
    data_dir: SettingsPath = Field(
        Path(".kappadex"), validate_default=True, description="Where the embedded parts keep their files."
    )
    sources: dict[SourceName, SourceSettings] = Field(default_factory=dict)
    extractor: ExtractorSettings = Field(default_factory=ExtractorSettings)
    chunker: ChunkerSettings = Field(default_factory=ChunkerSettings)
    embedder: EmbedderSettings = Field(default_factory=EmbedderSettings)
    log: LogSettings = Field(default_factory=LogSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    catalog: CatalogSettings = Field(default_factory=CatalogSettings)
    vectors: VectorsSettings = Field(default_factory=VectorsSettings)
    index: IndexSettings = Field(default_factory=IndexSettings)
    freshness: FreshnessSettings = Field(default_factory=FreshnessSettings)
    api: ApiSettings = Field(default_factory=ApiSettings)
    live: dict[Name, LiveSettings] = Field(default_factory=dict)
    query_log: QueryLogSettings = Field(default_factory=QueryLogSettings)
    _origin: tuple[Path, str] | None = PrivateAttr(None)
    """The file, and its text when it was read."""

    def as_now(self) -> "Settings":
        """As the file stands now, if it was made or edited since. Raises BadInput."""
        if self._origin is None or not self._origin[0].is_file():
            return self
        now = load_settings(self._origin[0])
        return self if now._origin == self._origin else now


def load_settings(path: Path | None = None) -> Settings:
    """Read `path`, or the working folder's kappadex.toml if it has one. Paths in it start from its folder."""
    file = path or Path(FILE_NAME)
    try:
        text = file.read_text(encoding="utf-8-sig") if path or file.exists() else ""
        settings = Settings.model_validate(tomllib.loads(text), context={"folder": file.absolute().parent})
        settings._origin = file.absolute(), text
        return settings
    except OSError as error:
        raise BadInput(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{file} is not UTF-8.", hint="Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = "Put a path with backslashes in single quotes." if "\\" in text else None
        raise BadInput(f"{file}: {error}.", hint=hint) from error
    except ValidationError as error:
        problems = error.errors(include_input=False)
        for problem in problems:
            if problem["loc"][:1] == ("sources",):  # the third part is its type, which is no key
                problem["loc"] = problem["loc"][:2] + problem["loc"][3:]
        raise BadInput(f"{file}: {explain_problems(problems)}.") from error
