"""Users' own sources, extractors, chunkers and embedders, named in the configuration."""

import pkgutil
from typing import Annotated, Any

from pydantic import Field

from kappadex.schema.errors import BadInput

PluginName = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]


def load_plugin(name: str) -> Any:
    """The object that `module:object` names."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(
            f"Cannot load {name}: {error}.", hint="Install its module, or put its folder on PYTHONPATH."
        ) from error
