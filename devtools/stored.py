"""Writes a small data folder with this release, which every later release must open whole.

`python -m devtools.stored` replaces tests/stored/format-N for the present format N. Never run it for a format that
has been released.
"""

import base64
import io
import json
import tarfile
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any

from kappadex.cli.main import run
from kappadex.schema.formats import FORMAT
from kappadex.service.keys import KEY_FILE

STORED = Path(__file__).parent.parent / "tests" / "stored"

_SETTINGS = """\
embedder.type = "hash"
sources.docs = { type = "folder", path = "docs" }
chunker.max_tokens = %d
"""
_FILES = {
    "returns.md": "# Returns\n\n" + "Send any part back within thirty days, unused and in its box. " * 4,
    "手册/退货.md": "# 退货政策\n\n顾客可在收货后三十天内退货。",
    "gone.md": "A page that is deleted.",
}
_BROKEN = {"content_base64": base64.b64encode(b"no PDF").decode(), "media_type": "application/pdf"}
_CHANGES: list[dict[str, Any]] = [
    {"entity_id": "edited", "version": 1, "text": "The first draft."},
    {
        "entity_id": "edited",
        "version": 3,
        "text": "The final wording.",
        "metadata": {"year": 2027},
        "actor": "editor",
    },
    {"entity_id": "edited", "version": 2, "text": "A draft that came late."},
    {"entity_id": "deleted", "version": 1, "text": "Soon a tombstone."},
    {"entity_id": "deleted", "version": 5, "op": "delete", "reason": "过期"},
    {"entity_id": "private", "version": 1, "text": "Salary bands.", "acl": ["group:hr", "group:sales"]},
    {"entity_id": "private", "version": 2, "op": "acl", "acl": ["group:hr"]},
    {"entity_id": "edited", "tenant": "租户", "text": "另一个租户的文档。"},
    {"entity_id": "erased", "version": 1, "text": "Text to be forgotten."},
    {"entity_id": "failed", "version": 1, "text": "The last good version."},
    {"entity_id": "failed", "version": 2, **_BROKEN},
]


def main() -> None:
    target = STORED / f"format-{FORMAT}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        expected = _fill(folder)
        _tidy(folder)
        target.mkdir(parents=True, exist_ok=True)
        with tarfile.open(target / "folder.tar.xz", "w:xz") as archive:
            archive.add(
                folder,
                ".",
                filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False),
            )
    text = json.dumps(expected, ensure_ascii=False, indent=1)
    (target / "expected.json").write_text(text + "\n", encoding="utf-8")
    print(f"Wrote {target}")


def _fill(folder: Path) -> dict[str, Any]:
    def kappadex(*arguments: str, code: int = 0) -> list[Any]:
        with chdir(folder), redirect_stdout(io.StringIO()) as output:
            if run([*arguments, "--json", "--yes"]) != code:
                raise SystemExit(f"kappadex {arguments[0]} went wrong: {output.getvalue()}")
        return [json.loads(line) for line in output.getvalue().splitlines()]

    for name, text in _FILES.items():
        (folder / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "docs" / name).write_text(text, encoding="utf-8")
    (folder / "kappadex.toml").write_text(_SETTINGS % 256)
    with tempfile.NamedTemporaryFile("w", buffering=1) as file:
        file.writelines(json.dumps({"source": "app"} | each) + "\n" for each in _CHANGES)
        (written,) = kappadex("append", file.name)
    kappadex("run", "--once", code=1)
    (folder / "docs" / "gone.md").unlink()
    kappadex("run", "--once", code=1)
    (folder / "kappadex.toml").write_text(_SETTINGS % 32)
    kappadex("rebuild")
    kappadex("erase", "app", "erased", "--actor", "operator")
    (key,) = kappadex("keys", "create", "sample", "--scope", "read", "--as", "group:hr")
    entities = {(each.get("tenant", "default"), "app", each["entity_id"]) for each in _CHANGES}
    entities |= {("default", "docs", name) for name in _FILES}
    return {
        "token": written["token"],
        "key": key["key"],  # it opens only this sample
        "exports": {number: kappadex("export", "--generation", number) for number in ("1", "2")},
        "histories": [
            kappadex("history", *names, "--tenant", tenant)[0] for tenant, *names in sorted(entities)
        ],
    }


def _tidy(folder: Path) -> None:
    """Leave out the admin key, and see that nothing names the place where the folder was made."""
    (folder / ".kappadex" / KEY_FILE).unlink(missing_ok=True)
    # A folder source remembers its path. SQLite has no checksums, so one of the same length can stand in.
    catalog, place = folder / ".kappadex" / "catalog.db", bytes(folder)
    catalog.write_bytes(catalog.read_bytes().replace(place, b"/sample".ljust(len(place), b"_")))
    for file in filter(Path.is_file, folder.rglob("*")):
        if any(path in file.read_bytes() for path in (place, bytes(STORED.parent.parent))):
            raise SystemExit(f"{file.relative_to(folder)} holds a path of this machine.")


if __name__ == "__main__":
    main()
