"""What only a real process shows: signals, imports, locales and pipes."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.cli.files import fill, lines
from tests.support.driver import DEADLINE_SECONDS, eventually

HEAVY = {"fastapi", "numpy", "bytewax", "chromadb", "onnxruntime", "uvicorn"}
KAPPADEX = [sys.executable, "-m", "kappadex"]


def imported(driver, *arguments):
    script = (
        "import sys; from kappadex.cli.main import run; assert run(sys.argv[1:]) == 0; print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=driver.folder, text=True)
    return {name.partition(".")[0] for name in output.splitlines()[-1].split()}


def test_help_imports_only_the_standard_library(embedded):
    names = imported(embedded, "--help") - sys.stdlib_module_names
    assert {name for name in names if not name.startswith("_")} == {"kappadex"}


def test_status_asks_run_unless_that_is_stuck_or_has_other_settings(embedded):
    process, _ = embedded.serve()
    eventually(lambda: "sqlalchemy" not in imported(embedded, "status"))
    process.send_signal(signal.SIGSTOP)
    assert embedded.json("status")["documents"] == 0
    process.send_signal(signal.SIGCONT)
    embedded.configure(sources={"later": {"type": "api"}})
    assert [source["name"] for source in embedded.json("status")["sources"]] == ["later"]


def test_commands_beside_run_are_light_and_agree_with_it(embedded, cli):
    process, client = embedded.serve(fill(embedded.folder / "docs", {"退货.md": "退货政策"}))
    token = cli("append", "-", "--json", input=lines({"entity_id": "a", "text": "policy"}).encode()).json[
        "token"
    ]
    assert (
        cli("search", "policy", "--after", token, "--wait", 60, "--json").json["hits"][0]["entity_id"] == "a"
    )
    eventually(lambda: client.get("/v1/status").json()["documents"] == 2)
    assert not imported(embedded, "search", "policy") & {*HEAVY, "sqlalchemy"}
    assert not imported(embedded, "status") & HEAVY
    assert "Generation 2 is live" in cli("rebuild").out
    assert "no generation 9" in cli("search", "policy", "--generation", 9, code=1).err

    embedded.environment = {"PYTHONIOENCODING": "latin-1"}
    assert r"docs/\u9000\u8d27.md" in embedded.cli("search", "policy").stdout
    assert "退货政策" in embedded.cli("search", "policy", "--json").stdout

    assert f"Process {process.pid} is using" in cli("run", "--once", code=1).err
    process.send_signal(signal.SIGTERM)
    assert process.wait(DEADLINE_SECONDS) == 0
    assert "Traceback" not in process.output.read_text()
    assert len(cli("export").lines) == 2


def test_ctrl_c_stops_run_cleanly(embedded):
    process, _ = embedded.serve()
    process.send_signal(signal.SIGINT)
    assert process.wait(DEADLINE_SECONDS) == 0
    assert "Traceback" not in process.output.read_text()
    assert not (embedded.settings.data_dir / "owner.json").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_command_with_a_message(embedded, number):
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options["preexec_fn"] = lambda: signal.signal(
        number, signal.SIG_DFL
    )  # a background job inherits "ignore"
    with subprocess.Popen(
        [*KAPPADEX, "erase", "a", "b", "--json"], cwd=embedded.folder, **options
    ) as process:
        assert process.stderr.read(5) == b"Erase"
        process.send_signal(number)
        assert process.wait(DEADLINE_SECONDS) == 1
        assert json.load(process.stdout)["error"] == "Stopped"
        assert b"Traceback" not in process.stderr.read()


def test_commands_at_once_take_turns(embedded):
    embedded.put("a", "returns policy")
    embedded.sync()
    embedded.stop()
    for process in [embedded.spawn("search", "policy") for _ in range(3)]:
        assert process.wait(DEADLINE_SECONDS) == 0, process.output.read_text()
        assert "app/a" in process.output.read_text()


def test_a_port_in_use_is_named_with_its_setting(embedded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = embedded.configure(api={"port": port}).cli("run", code=1).stderr
    assert f"127.0.0.1:{port}" in error
    assert "[api]" in error


def test_a_closed_pipe_is_no_error_and_a_full_disk_is(embedded):
    def status(output):
        return subprocess.run(
            [*KAPPADEX, "status"], cwd=embedded.folder, stdout=output, stderr=subprocess.PIPE
        )

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        result = status(closed)
    assert (result.returncode, result.stderr) == (0, b"")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            result = status(full)
        assert result.returncode == 1
        assert result.stderr.endswith(b"Free some space, and run the command again.\n")
