"""Texts whose chunks can be told apart, and ways to look at an index."""

from kappadex.replay.catching_up import await_accepted

SMALL_CHUNKS = {"max_tokens": 32}
WAIT = {"wait_seconds": 60}


def prose(*names):
    """A paragraph for each name. No two of them fit in one small chunk."""
    return "\n\n".join(f"{name} " + "is one of the few in it " * 3 + "so far." for name in names)


def accepted(driver):
    """Return once the log is folded, whatever is left to build."""
    await_accepted(driver.index, None, driver.index.ends())


def by_entity(hits):
    """Each document's hits, in the order of its text."""
    found = {}
    for hit in sorted(hits, key=lambda hit: hit.start):
        found.setdefault(hit.entity_id, []).append(hit)
    return found


def texts(hits):
    """What the hits add up to. For a whole document of `prose`, that is its text."""
    return {name: "\n\n".join(hit.text for hit in found) for name, found in by_entity(hits).items()}


def visible(driver, *principals, **request):
    """Every chunk that a search can find."""
    return texts(driver.search("few", k=1000, principals=list(principals), **request).hits)


def causes(driver):
    return " ".join(f"{problem.part}: {problem.cause}" for problem in driver.status().problems)


def folder_source(driver, files):
    """Make the source `docs`, and return its folder."""
    folder = driver.folder / "docs"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    driver.configure(sources={"docs": {"type": "folder", "path": "docs"}})
    return folder
