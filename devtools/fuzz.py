"""Fuzzes the parsers with atheris: `python -m devtools.fuzz [--seconds N] [TARGET]...`."""

import argparse
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

# Named here, since their module may be imported only once atheris is watching.
TARGETS = ("events", "changes", "tokens", "segments", "debezium", "filters", "chunker")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m devtools.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=20, help="for each target (default: 20)")
    options = parser.parse_args()
    if options.seconds < 1 or not set(options.targets) <= set(TARGETS):
        parser.error(f"give 1 second or more, and targets among {', '.join(TARGETS)}")
    if not find_spec("atheris"):
        parser.error("it needs atheris: uv pip install --group fuzz")
    failed = False
    for name in options.targets or TARGETS:
        # libFuzzer ends its process, so each target gets one.
        script = f"from devtools.fuzz import fuzz; fuzz({name!r}, {options.seconds})"
        child = subprocess.run([sys.executable, "-c", script], capture_output=True, errors="replace")
        lines = (child.stdout + child.stderr).splitlines()
        if child.returncode:
            failed = True
            print(
                f"{name}: FAILED",
                *(line for line in lines if not line.startswith(("#", "INFO", "WARNING"))),
                sep="\n",
            )
        else:
            print(f"{name}: {lines[-1]}", flush=True)
    return int(failed)


def fuzz(name: str, seconds: int) -> None:
    import atheris  # type: ignore[import-untyped]

    with atheris.instrument_imports(include=["kappadex"]):
        from devtools import fuzz_targets

        target = getattr(fuzz_targets, name)
        for seed in fuzz_targets.SEEDS[name]:  # loads what is imported lazily
            target(seed)
    corpus = Path(tempfile.gettempdir(), "kappadex-fuzz", name)  # kept, so that a next run goes further
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(fuzz_targets.SEEDS[name]):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=30", "-max_len=2048", f"-artifact_prefix={corpus}-"]
    mutator = fuzz_targets.mutator(lambda data, most: atheris.Mutate(data, most))  # Fuzz() rebinds Mutate
    atheris.Setup([name, str(corpus), *flags], target, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
