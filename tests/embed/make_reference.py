"""Writes reference.json with sentence-transformers itself: python tests/embed/make_reference.py"""

import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

MODELS = ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"]
TEXTS = [
    "The ferry leaves at dawn, unless the harbour is frozen.",
    "退款会在五个工作日内退回原来的账户。",
    "调用 `parse_args()` 之前，先检查 PATH 是否正确！\n\n    let n = 42;",
    "A text past the window is cut. " * 40,
]

vectors = {}
for name in MODELS:
    rows = SentenceTransformer(f"sentence-transformers/{name}").encode(TEXTS, normalize_embeddings=True)
    vectors[name] = [[round(value, 5) for value in row] for row in rows.tolist()]
reference = json.dumps({"texts": TEXTS, "vectors": vectors}, ensure_ascii=False, separators=(",", ":"))
Path(__file__).with_name("reference.json").write_text(reference + "\n", encoding="utf-8")
