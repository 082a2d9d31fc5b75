"""The operations that the CLI and the API share. This table imports none of them, so commands start quickly.

Each is a function `(index, grant, request) -> report`.
"""

import pkgutil
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_type_hints

Needs = Literal["catalog", "fold", "vectors", "flows"]
"""The catalog and the log alone; these with the log accepted; Chroma too; or the whole indexer."""


class Operation(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    scope: Literal["read", "write", "admin"]
    needs: Needs
    function: str
    summary: str

    def load(self) -> tuple[Callable[..., Any], Any, Any]:
        """The function, its request model and its report model."""
        function = pkgutil.resolve_name(f"kappadex.service.{self.function}")
        hints = get_type_hints(function)
        return function, hints["request"], hints["return"]


_TABLE: dict[str, tuple[Any, ...]] = {
    "search": ("POST", "search", "read", "vectors", "reading:search", "Search"),
    "wait": ("POST", "wait", "read", "fold", "reading:wait", "Wait for a token's writes"),
    "feed": ("POST", "feed", "read", "fold", "derived:read_feed", "What became visible or hidden"),
    "citations": ("POST", "citations", "read", "fold", "derived:check_citations", "Whether citations are current"),
    "queries": ("GET", "queries", "admin", "catalog", "query_log:list_queries", "The query log"),
    "document": ("GET", "document", "read", "fold", "reading:get_document", "A document and its state"),
    "history": ("GET", "history", "read", "fold", "reading:history", "A document's events"),
    "delete": ("POST", "delete", "write", "catalog", "writing:delete", "Delete many documents"),
    "revert": ("POST", "revert", "write", "fold", "writing:revert", "Append an old version again"),
    "reconcile": ("POST", "reconcile", "write", "fold", "reconciling:reconcile", "Compare a full list of ids"),
    "confirm-deletes": (
        "POST", "confirm-deletes", "admin", "catalog", "reconciling:confirm_deletes", "Allow one mass delete",
    ),
    "status": ("GET", "status", "admin", "catalog", "status:status", "How the index stands"),
    "failed list": ("GET", "failures", "admin", "catalog", "failures:list_failures", "What is parked"),
    "failed retry": ("POST", "failures/retry", "admin", "catalog", "failures:retry_failures", "Try again"),
    "failed dismiss": (
        "POST", "failures/dismiss", "admin", "catalog", "failures:dismiss_events", "Dismiss malformed events",
    ),
    "generations list": ("GET", "generations", "admin", "catalog", "status:generations", "The generations"),
    "generations switch": ("POST", "generations/switch", "admin", "flows", "replaying:switch", "Switch"),
    "generations rollback": ("POST", "generations/rollback", "admin", "flows", "replaying:rollback", "Roll back"),
    "generations drop": ("POST", "generations/drop", "admin", "vectors", "replaying:drop", "Drop a generation"),
    "rebuild": ("POST", "rebuild", "admin", "flows", "replaying:rebuild", "Replay into a new generation"),
    "estimate": ("POST", "rebuild/estimate", "admin", "vectors", "replaying:estimate", "What a rebuild would do"),
    "drill": ("POST", "drill", "admin", "flows", "replaying:drill", "Replay, and compare with the live index"),
    "verify": ("POST", "verify", "admin", "flows", "replaying:verify", "Compare log, catalog and Chroma"),
    "erase": ("POST", "erase", "admin", "flows", "replaying:erase", "Remove content for good"),
    "eval": ("POST", "eval", "admin", "vectors", "replaying:evaluate", "Score generations on queries"),
    "keys create": ("POST", "keys", "admin", "catalog", "keys:create_key", "Make a key"),
    "keys list": ("GET", "keys", "admin", "catalog", "keys:list_keys", "The keys"),
    "keys revoke": ("POST", "keys/revoke", "admin", "catalog", "keys:revoke_key", "Revoke a key"),
}  # fmt: skip

OPERATIONS = {name: Operation(row[0], f"/v1/{row[1]}", *row[2:]) for name, row in _TABLE.items()}
