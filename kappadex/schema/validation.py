"""The bases of all models, and the messages for input that they reject."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from kappadex.schema.errors import BadInput

M = TypeVar("M", bound=BaseModel)


class Model(BaseModel):
    """Immutable, and strict about unknown keys. Built on first use, which keeps commands quick to start."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)


class Report(BaseModel):
    """What kappadex answers with. An older client ignores the keys that it does not know."""

    model_config = ConfigDict(defer_build=True)


def validate(model: type[M], value: Any) -> M:
    """Raises BadInput."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise BadInput(f"{explain(error)}.") from error


def explain(error: ValidationError) -> str:
    """The place and cause of the first few problems, without the input, which may be a document."""
    return explain_problems(error.errors(include_input=False, include_url=False))


def explain_problems(found: Sequence[Mapping[str, Any]]) -> str:
    problems = []
    for problem in found[:3]:
        place = ".".join(str(part) for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = "unknown key"
        elif problem["type"] == "string_pattern_mismatch" and "\\x00" in cause:
            cause = "holds a control character"
        problems.append(f"{place}: {cause}" if place else cause)
    return "; ".join(problems)
