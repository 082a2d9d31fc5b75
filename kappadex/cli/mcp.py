"""`mcp`."""

from argparse import Namespace

from kappadex.cli.commands import settings_of
from kappadex.client import Client
from kappadex.integrations.mcp import make_server
from kappadex.service.ownership import find_owner


def serve(options: Namespace) -> int:
    """The key is KAPPADEX_API_KEY, and never the folder's admin key."""
    with Client(options.url or _own_url(options), retries=2) as client:
        make_server(client).run("stdio")
    return 0


def _own_url(options: Namespace) -> str:
    settings = settings_of(options, existing=False)
    address = find_owner(settings) or settings.api
    return f"http://{f'[{address.host}]' if ':' in address.host else address.host}:{address.port}"
