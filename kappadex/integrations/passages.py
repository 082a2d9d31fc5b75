"""An answer as the frameworks take it: passages of text with metadata."""

from typing import Any, NamedTuple

import orjson

from kappadex.schema.answers import Answer


class Passage(NamedTuple):
    id: str
    text: str
    score: float | None
    metadata: dict[str, Any]


def passages(answer: Answer) -> list[Passage]:
    """Live answers come first. A document's own metadata is nested, so that it cannot pose as a hit's fields."""
    live = [
        Passage(
            f"live:{each.route}",
            f"Live state ({each.route}): {each.error or orjson.dumps(each.data).decode()}",
            None,
            {"live": True, "route": each.route, "error": each.error},
        )
        for each in answer.live
    ]
    return live + [
        Passage(hit.chunk_id, hit.text, hit.score, hit.model_dump(exclude={"text"})) for hit in answer.hits
    ]
