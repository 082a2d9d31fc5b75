"""Which of the two automatic models a text needs. It goes by script: Latin letters count as English."""

import re
from collections.abc import Iterable

from kappadex.schema.errors import BadDocument
from kappadex.schema.specs import EmbedderSpec

ENGLISH = {
    "onnx": "Xenova/all-MiniLM-L6-v2",
    "sentence-transformers": "sentence-transformers/all-MiniLM-L6-v2",
}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff" + CJK
_SPACED = "\u0370-\u0dff\u0f00-\u0fff\u10a0-\u139f\u1f00-\u1fff"
_FOREIGN_RUN = re.compile(f"[{_UNSPACED}]+|[{_SPACED}]{{2,}}")  # a lone Greek letter is mathematics
_FOREIGN_WORD = re.compile(f"[{_UNSPACED}]{{1,2}}|[{_SPACED}]{{2,}}")
_LATIN_WORD = re.compile("[A-Za-z]{2,}")
_LOOK_CHARACTERS = 200_000
_LOOKS = 20


def needs_multilingual(text: str) -> bool:
    """Whether the text is mostly in another script, or holds real prose in one among code or English."""
    if text.isascii():
        return False
    if len(text) > _LOOK_CHARACTERS:
        size = _LOOK_CHARACTERS // _LOOKS
        text = " ".join(text[at : at + size] for at in range(0, len(text), len(text) // _LOOKS))
    runs = _FOREIGN_RUN.findall(text)
    if not runs:
        return False
    foreign = len(_FOREIGN_WORD.findall(" ".join(runs)))
    share = foreign / (foreign + len(_LATIN_WORD.findall(text)))
    # Quotations are short and repeat; prose has many different words.
    variety = len(set(_FOREIGN_WORD.findall(" ".join(set(runs)))))
    return share >= 0.4 or (variety >= 8 and share >= 0.15) or (variety >= 30 and share >= 0.03)


def choose_model(embedder_type: str, sample: Iterable[str]) -> str:
    return MULTILINGUAL if any(map(needs_multilingual, sample)) else ENGLISH[embedder_type]


def check_readable(spec: EmbedderSpec, text: str) -> None:
    """Refuse a text that an automatically chosen English model would index as noise."""
    if spec.automatic and spec.model in ENGLISH.values() and needs_multilingual(text):
        raise BadDocument(
            f"The document is in a script that the English model {spec.model} cannot read.",
            hint="Run `kappadex rebuild`, which picks a multilingual model.",
        )
