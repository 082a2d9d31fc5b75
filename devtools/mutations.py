"""Removes one safeguard at a time from a copy of the package, and shows that a test notices."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_RACES = "tests/faults/test_races.py::test_"


class Mutation(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    test: str

    def apply(self, root: Path) -> str:
        """The file's text without the safeguard."""
        text = (root / self.file).read_text(encoding="utf-8")
        if text.count(self.old) != 1:
            raise LookupError(f"The patch for {self.name} no longer applies to {self.file}. Update it.")
        return text.replace(self.old, self.new)


MUTATIONS = [
    Mutation(
        "the tombstone check",
        "kappadex/schema/fold.py",
        "rank > self.delete_floor and ",
        "",
        f"{_RACES}a_late_upsert_stays_below_its_tombstone",
    ),
    Mutation(
        "the tombstone check at publication",
        "kappadex/projections/build/choosing.py",
        "self.fold.allows(content) and (",
        "(",
        f"{_RACES}a_document_that_is_deleted_while_it_builds_is_not_published",
    ),
    Mutation(
        "the version check at publication",
        "kappadex/projections/build/publishing.py",
        ".wants(plan.content)",
        ".fold.allows(plan.content)",
        f"{_RACES}a_build_that_comes_late_does_not_replace_a_newer_version",
    ),
    Mutation(
        "the grace period",
        "kappadex/replay/collections.py",
        "time.time() - grace_seconds",
        "time.time()",
        f"{_RACES}replaced_rows_stay_for_a_search_that_is_under_way",
    ),
    Mutation(
        "the restart of a search that outlasts the grace period",
        "kappadex/projections/search/searching.py",
        "> index.settings.index.grace_seconds",
        "> 1e9",
        f"{_RACES}a_search_that_outlasts_the_grace_period_starts_again",
    ),
    Mutation(
        "the reader check",
        "kappadex/schema/answers.py",
        "not self.principals.isdisjoint(readers)",
        "True",
        "tests/faults/test_chaos.py::test_the_embedded_set_up_keeps_its_promises_under_faults",
    ),
]


def _pytest(copy: Path, *tests: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=line", "--show-capture=no", *tests],
        cwd=copy,
        env=os.environ | {"PYTHONPATH": str(copy)},
        capture_output=True,
        text=True,
    )


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="kappadex-mutations-") as name:
        copy, missed = Path(name), 0
        for folder in "kappadex", "devtools", "tests":
            shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        mutated = [mutation.apply(copy) for mutation in MUTATIONS]
        if (done := _pytest(copy, *(mutation.test for mutation in MUTATIONS))).returncode:
            print(f"The tests fail without any mutation:\n{done.stdout}{done.stderr}")
            return 1
        print(f"All {len(MUTATIONS)} tests pass without a mutation.", flush=True)
        for mutation, text in zip(MUTATIONS, mutated, strict=True):
            file = copy / mutation.file
            original = file.read_bytes()
            file.write_text(text, encoding="utf-8")
            done = _pytest(copy, mutation.test)
            file.write_bytes(original)
            # A crash or a timeout would show only that the patch is broken.
            caught = done.returncode == 1 and ("AssertionError" in done.stdout or ": assert " in done.stdout)
            missed += not caught
            outcome = f"caught by {mutation.test}" if caught else f"NOT CAUGHT\n{done.stdout}{done.stderr}"
            print(f"Without {mutation.name}: {outcome}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
