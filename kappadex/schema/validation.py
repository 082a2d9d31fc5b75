"""The bases of all models, and the messages for input that they reject."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from kappadex.schema import limits
from kappadex.schema.errors import BadInput

M = TypeVar("M", bound=BaseModel)

_KEYS = 12
_KEY_CHARACTERS = 80
_MOST_PROBLEMS = 100_000
_CAUSES = {
    "extra_forbidden": "unknown key",
    "unexpected_keyword_argument": "unknown key",
    "missing": "is required",
    "recursion_loop": f"is nested more than {limits.NESTING} deep",
    "tuple_type": "must be a list",
    "model_type": "Input should be an object",
}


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
    if error.error_count() > _MOST_PROBLEMS:  # listing them would take far more memory than the input
        return f"it has {error.error_count():,} problems, such as unknown keys"
    return explain_problems(error.errors(include_input=False, include_url=False))


def explain_problems(found: Sequence[Mapping[str, Any]]) -> str:
    problems = []
    for problem in found[:3]:
        # A key is input too, of any length and depth.
        place = ".".join(str(part)[:_KEY_CHARACTERS] for part in problem["loc"][:_KEYS] if part != "[key]")
        cause = _CAUSES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "string_pattern_mismatch" and "\\x00" in cause:
            cause = "holds a slash or a control character" if "/]" in cause else "holds a control character"
        cause = cause.replace("Input should ", "must " if place else "it must ", 1).replace(
            "Tuple ", "List ", 1
        )
        problems.append(f"{place}: {cause}" if place else cause)
    return "; ".join(problems)
