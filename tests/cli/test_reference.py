import re

from devtools.reference import DOCS, pages


def test_the_reference_pages_are_current():
    stale = [name for name, page in pages().items() if (DOCS / name).read_text(encoding="utf-8") != page]
    assert not stale, "Run: python -m devtools.reference"


def test_every_variable_of_kappadex_is_in_the_reference(pytestconfig):
    code = "".join(
        file.read_text(encoding="utf-8") for file in (pytestconfig.rootpath / "kappadex").rglob("*.py")
    )
    assert set(re.findall(r"KAPPADEX_\w+", code)) == set(
        re.findall(r"KAPPADEX_\w+", pages()["configuration.md"])
    )


def test_the_example_changes_are_taken(cli):
    example = re.search(r"```json\n(.*?)```", pages()["cli.md"], re.DOTALL)[1]
    assert cli("append", "-", "--json", input=example.encode()).json["changes"] == 3
