import json
import os
import subprocess
import sys

SCRIPT = """
import logging, sys, threading, warnings
from kappadex.cli.reporting import log_to_stderr
from kappadex.schema.errors import Outage

log_to_stderr(standing=True)
text = sys.argv[1]

def parse():
    try:
        int(text)
    except ValueError as error:
        raise Outage("The store is away.") from error

try:
    parse()
except Outage:
    logging.getLogger("uvicorn.error").exception("Exception in\\nASGI application")
logging.getLogger("httpx").info("GET /%s", text)
thread = threading.Thread(target=parse, name="worker")
thread.start()
thread.join()
warnings.warn(text)
raise KeyError(text)
"""


def log_of(style):
    command = [sys.executable, "-c", SCRIPT, "private words"]
    log = subprocess.run(
        command, env=os.environ | {"KAPPADEX_LOG_FORMAT": style}, capture_output=True, text=True
    )
    assert "private" not in log.stderr
    return log.stderr


def test_libraries_errors_crashes_and_warnings_are_json_lines_that_quote_nothing():
    library, thread, warning, crash = map(json.loads, log_of("").splitlines())
    assert (library["level"], library["logger"]) == ("error", "uvicorn.error")
    assert library["stack"][0] == "Outage: The store is away."
    assert "ValueError" in library["stack"]
    assert thread["message"] == "Thread worker has crashed."
    assert thread["stack"][-1].endswith("in parse")
    assert warning["message"].startswith("UserWarning")
    assert (crash["level"], crash["stack"][0]) == ("critical", "KeyError")


def test_the_format_can_be_chosen():
    assert log_of("text").startswith("Exception in ASGI application\nOutage: The store is away.\n")
    assert "neither json nor text" in log_of("xml")
