import re
import shlex
import shutil

from tests.support.driver import Driver


def test_the_readmes_commands_work_with_no_configuration(pytestconfig, tmp_path):
    readme = (pytestconfig.rootpath / "README.md").read_text(encoding="utf-8")
    lines = [
        line for block in re.findall(r"```sh\n(.*?)```", readme, re.DOTALL) for line in block.splitlines()
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("kappadex ")]
    driver = Driver(tmp_path)
    (tmp_path / "kappadex.toml").unlink()
    shutil.copytree(pytestconfig.rootpath / "examples" / "docs", tmp_path / "docs")
    printed = {words[0]: driver.cli(*words).stdout for words in commands}
    assert printed.keys() == {"run", "search", "status", "rebuild", "drill"}
    assert printed["search"].startswith("1. docs/returns.md")


def test_every_link_between_the_docs_leads_to_a_file(pytestconfig):
    root = pytestconfig.rootpath
    pages = [root / "README.md", *(root / "docs").rglob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert len(links) > 50
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
