"""The base of every model that reads outside input, and its error messages."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Model(BaseModel):
    """Immutable, and strict about unknown keys. Built on first use, which keeps commands quick to start."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)


def explain(error: ValidationError) -> str:
    """The place and cause of the first few problems, without the input, which may be a document."""
    problems = []
    for problem in error.errors(include_input=False, include_url=False)[:3]:
        place = ".".join(str(part) for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = "unknown key"
        elif problem["type"] == "string_pattern_mismatch" and "\\x00" in cause:
            cause = "holds a control character"
        problems.append(f"{place}: {cause}" if place else cause)
    return "; ".join(problems)
