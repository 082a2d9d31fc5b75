"""An MCP server with two tools, which show what the client's key may read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import Field

from kappadex.client import Answer, Client, KappadexError
from kappadex.integrations.extras import needs_extra
from kappadex.schema.reports import DocumentView

with needs_extra("mcp"):
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

_WHERE = 'A metadata filter, such as {"lang": "zh", "year": {"$gte": 2020}}.'


def make_server(client: Client) -> MCPServer:
    """The tools take no tenant and no principals: a model does not choose whom it reads as."""
    server = MCPServer("kappadex", log_level="WARNING")
    reads = ToolAnnotations(read_only_hint=True)

    @server.tool(annotations=reads)
    def search(
        query: str, k: int = 5, where: Annotated[dict[str, Any] | None, Field(description=_WHERE)] = None
    ) -> Answer:
        """Find the k passages of the current documents that are closest in meaning to the query."""
        with _explaining():
            return client.search(query, k=k, where=where)

    @server.tool(annotations=reads)
    def fetch(source: str, entity_id: str) -> DocumentView:
        """Read the whole of a document that a search found."""
        with _explaining():
            return client.get(source, entity_id)

    return server


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except KappadexError as error:
        raise ToolError(str(error)) from error
