"""The peers' virtual environments, made on demand. Where it can be had, UV_TORCH_BACKEND=cpu saves 5 GB."""

import shutil
import subprocess
import sys
from pathlib import Path

WORK = Path(__file__).resolve().parent.parent / ".work"
COMMON = ["psutil", "sentence-transformers"]
PACKAGES = {
    "langchain": [
        "langchain-core==1.9.8",
        "langchain-classic",
        "langchain-community",
        "langchain-chroma",
        "langchain-huggingface",
        "langchain-text-splitters",
        "greenlet",
    ],
    "llamaindex": [
        "llama-index-core==0.14.26",
        "llama-index-readers-file",
        "llama-index-vector-stores-chroma",
        "llama-index-embeddings-huggingface",
    ],
    "cocoindex": ["cocoindex==1.0.26", "chromadb"],
    "pathway": ["pathway[xpack-llm]==0.33.0", "opentelemetry-sdk==1.39.1"],
}


def python_for(peer: str) -> Path:
    folder = WORK / "venvs" / peer
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    packages = PACKAGES[peer] + COMMON
    if python.exists() and receipt.exists() and receipt.read_text().split() == packages:
        return python
    uv = shutil.which("uv") or shutil.which("uv", path=WORK.parents[1] / ".tools" / "bin")
    if uv is None:
        raise SystemExit("The peers are installed with uv, which is missing. Run `make setup`.")
    print(f"Installing {peer} in {folder}", file=sys.stderr)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", str(python)]
    commands = [
        [uv, "venv", "--quiet", "--clear", "--python", sys.executable, str(folder)],
        install + packages,
    ]
    if peer == "llamaindex":  # NLTK refuses the bundled data if it is hard-linked
        commands.append([*install, "--reinstall", "--no-deps", "--link-mode=copy", packages[0]])
    for command in commands:
        subprocess.run(command, check=True)
    receipt.write_text("\n".join(packages))
    return python
