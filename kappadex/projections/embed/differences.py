"""How the configuration differs from a live spec. Loads no model and uses no network."""

from kappadex.projections.embed.defaults import SCHEME_VERSION
from kappadex.schema.settings.embedder import FILE_TYPES, EmbedderSettings
from kappadex.schema.specs import EmbedderSpec


def embedder_differences(settings: EmbedderSettings, spec: EmbedderSpec) -> list[str]:
    """Short phrases, each `embedder KEY: LIVE -> CONFIGURED`. A key left to the model is not compared."""
    if settings.type != spec.type:
        return [f"embedder type: {spec.type} -> {settings.type}"]
    if spec.type == "hash":
        return []
    live = spec.model_dump() | {"options": spec.options.get("arguments", {}), **spec.options}
    wanted: dict[str, object] = {
        "model": settings.model,
        "window_tokens": settings.window_tokens,
        "query_prefix": settings.query_prefix,
        "passage_prefix": settings.passage_prefix,
    }
    if spec.type not in FILE_TYPES:
        wanted |= {"url": settings.endpoint, "options": settings.options}
    elif settings.model is None and not spec.automatic:
        wanted["model"] = "chosen by language"
    if spec.type == "onnx":
        wanted |= {"precision": settings.precision, "pooling": settings.pooling, "scheme": SCHEME_VERSION}
    if spec.type in FILE_TYPES and len(settings.revision or "") == 40:  # only the hub knows a branch's commit
        wanted["revision"] = settings.revision
    return [
        f"embedder {key}: {_show(key, live[key])} -> {_show(key, value)}"
        for key, value in wanted.items()
        if value is not None and value != live.get(key, value)
    ]


def _show(key: str, value: object) -> str:
    return f'"{value}"' if key.endswith("prefix") else str(value)
