"""LangChain's splitter, by characters and by a model's tokens. Reads JSON texts, and prints each one's chunks.

python -m benchmarks.peers.splitter MODEL TOKENS
"""

import json
import sys

from huggingface_hub import hf_hub_download
from langchain_text_splitters import RecursiveCharacterTextSplitter
from tokenizers import Tokenizer

from benchmarks.peers.harness import CHUNK_CHARACTERS


def main() -> None:
    tokenizer, tokens = Tokenizer.from_file(hf_hub_download(sys.argv[1], "tokenizer.json")), int(sys.argv[2])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    splitters = {
        f"LangChain, {CHUNK_CHARACTERS:,} characters": RecursiveCharacterTextSplitter(
            chunk_size=CHUNK_CHARACTERS, chunk_overlap=0
        ),
        f"LangChain, {tokens} tokens": RecursiveCharacterTextSplitter(
            chunk_size=tokens,
            chunk_overlap=0,
            length_function=lambda text: len(tokenizer.encode(text, add_special_tokens=False)),
        ),
    }
    texts = json.load(sys.stdin)
    json.dump(
        {name: list(map(splitter.split_text, texts)) for name, splitter in splitters.items()}, sys.stdout
    )


if __name__ == "__main__":
    main()
