"""`make services` and `make services-stop`: all four services, kept running by one background process."""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from devtools.services.chroma import Chroma
from devtools.services.fetch import Missing
from devtools.services.kafka import Kafka
from devtools.services.postgres import Postgres
from devtools.services.process import has_ended, wait_until
from devtools.services.s3 import s3_server

FOLDER = Path(".services")
KEEPER = FOLDER / "keeper.json"
LOG = FOLDER / "keeper.log"
SETTINGS = FOLDER / "kappadex.toml"
ENVIRONMENT = FOLDER / "env"


def start() -> None:
    if not find_keeper():
        FOLDER.mkdir(mode=0o700, exist_ok=True)
        print("Starting the services. The first run downloads them.", file=sys.stderr)
        with LOG.open("wb") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-m", "devtools.services", "keep"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        try:
            ready = keeper.stdout and keeper.stdout.readline()
        except KeyboardInterrupt:
            keeper.terminate()
            raise
        if not ready:
            sys.exit(LOG.read_text())
    print(f"# {SETTINGS}\n{SETTINGS.read_text()}\n# {ENVIRONMENT}\n{ENVIRONMENT.read_text()}")
    print(f"# Use them: . {ENVIRONMENT} && .venv/bin/kappadex run FOLDER --config {SETTINGS}")
    print("# Stop them, and delete their data: make services-stop")


def keep() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as stack:
        services = kafka, s3, postgres, chroma = Kafka(), s3_server(), Postgres(), Chroma()
        for service in services:
            try:
                stack.enter_context(service)
            except Missing as error:
                sys.exit(f"Cannot start {service.title}: {error}")
        # The data folder goes with the services: what kappadex keeps there describes their contents.
        sections = [
            f"data_dir = {json.dumps(str(chroma.folder / 'kappadex'), ensure_ascii=False)}\n",
            f'[log]  # {kafka.title}\nurl = "{kafka.new_topic_url()}"\n',
            f'[store]  # {s3.title}\nurl = "{s3.new_bucket_url()}"\n',
            f'[catalog]  # {postgres.title}\nurl = "{postgres.new_database_url()}"\n',
            f'[vectors]  # {chroma.title}\nurl = "{chroma.url}"\n',
        ]
        exports = [
            f"export {name}={shlex.quote(value)}\n"
            for service in services
            for name, value in service.environment.items()
        ]
        for file, text in (
            (SETTINGS, "\n".join(sections)),
            (ENVIRONMENT, "".join(exports)),
            (KEEPER, json.dumps([os.getpid(), psutil.Process().create_time()])),
        ):
            file.write_text(text)
            stack.callback(file.unlink, missing_ok=True)
        print("ready", flush=True)
        signal.pause()


def stop() -> None:
    if keeper := find_keeper():
        keeper.terminate()
        wait_until(lambda: has_ended(keeper), "the services to stop")
    print("Stopped the services." if keeper else "The services are not running.")


def find_keeper() -> psutil.Process | None:
    """The start time tells the keeper from a later process that was given its id."""
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        pid, started = json.loads(KEEPER.read_text())
        process = psutil.Process(pid)
        if abs(process.create_time() - started) < 2 and not has_ended(process):
            return process
    return None


if __name__ == "__main__":
    actions = {"start": start, "stop": stop, "keep": keep}
    parser = argparse.ArgumentParser(prog="python -m devtools.services")
    parser.add_argument("action", choices=actions)
    actions[parser.parse_args().action]()
