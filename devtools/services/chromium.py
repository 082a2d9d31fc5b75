"""The Chromium that is installed on this machine, driven by Playwright."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from playwright.sync_api import Page, sync_playwright

from devtools.services.fetch import find_program


class Chromium:
    title = "Chromium"

    def __init__(self) -> None:
        self.environment: dict[str, str] = {}

    def __enter__(self) -> Self:
        path = find_program("chromium", "Install Chromium (Debian: apt-get install chromium).")
        with ExitStack() as stack:
            playwright = stack.enter_context(sync_playwright())
            self._browser = stack.enter_context(playwright.chromium.launch(executable_path=path))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @contextmanager
    def page(self, **options: Any) -> Iterator[Page]:
        with self._browser.new_context(**options) as context:
            context.set_default_timeout(120_000)
            yield context.new_page()
