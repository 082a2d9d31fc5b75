"""Drives a folder or bucket source over a MemoryCapture."""

import threading
import time
from contextlib import contextmanager

from kappadex.schema.settings import Settings
from kappadex.sources.factory import open_source


def configure(capture, ignore=(), **keys):
    """A new source, as after a restart."""
    capture.settings = Settings.model_validate({"sources": {"docs": keys}}).sources["docs"]
    return open_source(capture.settings, ignore=ignore)


def sync(capture, source):
    """The (op, entity_id) of each event that one sync logs."""
    before = len(capture.events)
    source.sync(capture, threading.Event())
    return [(event.op, event.entity_id) for event in capture.events[before:]]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return files


def numbered(count, prefix=""):
    return {f"{prefix}{number:03}.md": f"Text {prefix}{number}." for number in range(count)}


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.01)


@contextmanager
def following(capture, source):
    """Gives a list that will hold the error that ends `follow`. A test that expects one takes it out."""
    stop, errors = threading.Event(), []

    def follow():
        try:
            source.follow(capture, stop)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield errors
    finally:
        stop.set()
        thread.join()
        if errors:
            raise errors[0]
