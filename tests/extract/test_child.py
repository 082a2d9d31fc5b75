import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from kappadex.schema import media_types as types
from kappadex.schema.errors import BadDocument, BadInput, Outage
from tests.extract.files import extractor_with, outline

ORDER = "text/x-order"
PLUGINS = {ORDER: "tests.extract.plugins:obey", types.TEXT: "tests.extract.plugins:notes"}


@pytest.fixture
def extractor():
    with closing(extractor_with(plugins=PLUGINS, memory_mib=256)) as extractor:
        yield extractor


def child_of(extractor):
    return int(extractor.extract(b"", ORDER).text)


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_plugin_gives_markdown_and_each_thread_gets_its_own(extractor):
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda n: extractor.extract(b"%d" % n, "text/plain; charset=utf-8"), range(40))
        )
    assert [result.text for result in results] == [f"# Notes\n{n}" for n in range(40)]
    assert outline(results[0]) == [(1, "Notes")]
    quick = [extractor.is_quick(name) for name in ("text/markdown; charset=utf-8", types.TEXT, types.PDF)]
    assert quick == [True, False, False]


def test_a_failing_parser_harms_only_its_document(extractor):
    first = child_of(extractor)
    for order, message in (b"raise secret", "failed with KeyError"), (b"nothing", "must return a str"):
        with pytest.raises(BadDocument, match=message) as caught:
            extractor.extract(order, ORDER)
        assert "secret" not in str(caught.value)
    assert child_of(extractor) == first != os.getpid()
    for order in b"crash", b"swell":
        with pytest.raises(BadDocument, match="crashed, or needed more than 256 MiB"):
            extractor.extract(order, ORDER)
    assert child_of(extractor) != first


def test_a_hanging_parser_is_stopped():
    with closing(extractor_with(plugins=PLUGINS, timeout_seconds=3)) as extractor:
        first = child_of(extractor)
        with pytest.raises(BadDocument, match="more than 3 seconds"):
            extractor.extract(b"hang", ORDER)
        assert has_ended(first)
        assert child_of(extractor) != first


def test_a_child_that_was_killed_parks_nothing(extractor):
    first = child_of(extractor)
    os.kill(first, signal.SIGKILL)
    assert child_of(extractor) != first


def test_closing_interrupts_a_parser_and_parks_nothing(extractor, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(extractor.extract, f"hang {tmp_path}/busy".encode(), ORDER)
        wait_until((tmp_path / "busy").exists)
        extractor.close()
        assert isinstance(result.exception(), Outage)


def test_a_busy_child_ends_with_its_parent(tmp_path, pytestconfig):
    script = (
        "from tests.extract.files import extractor_with\n"
        f"extractor_with(plugins={PLUGINS}).extract(b'hang {tmp_path}/busy', '{ORDER}')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=pytestconfig.rootpath) as parent:
        try:
            wait_until((tmp_path / "busy").exists)
            (child,) = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    wait_until(lambda: has_ended(child.pid))


def test_a_misspelt_plugin_is_a_wrong_setting():
    with pytest.raises(BadInput, match="Cannot load"):
        extractor_with(plugins={ORDER: "tests.extract.plugins:missing"})


def test_resolving_imports_no_parser():
    script = (
        "import sys\nfrom kappadex.projections.extract.factory import *\n"
        "from kappadex.schema.settings.chunking import *\n"
        "assert resolve_extractor(ExtractorSettings()).libraries['pypdfium2']\n"
        "assert not {'turbohtml', 'docutils', 'docx', 'numpy', 'pypdfium2', 'yaml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
