import json


def lines(*changes):
    return "".join(json.dumps({"source": "app"} | each, ensure_ascii=False) + "\n" for each in changes)


def fill(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder
