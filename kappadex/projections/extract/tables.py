"""CSV and XLSX. Each row names its columns, so that a chunk from the middle of a table stands alone."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

from python_calamine import CalamineWorkbook

from kappadex.projections.extract.extracted import (
    CELL_SEPARATOR,
    TEXT_CHARACTERS,
    Builder,
    Extracted,
    image_only,
)
from kappadex.projections.extract.office import open_archive

_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 50
_LABEL_CHARACTERS = 100
_EXCEL_HINT = re.compile(r'"?sep=([^\n"])"?\n', re.IGNORECASE)


def extract_csv(text: str) -> Extracted:
    csv.field_size_limit(TEXT_CHARACTERS)
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], hint[1]
    else:
        sample = text[: 1 << 20]
        delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(sample, candidate))
    builder = Builder()
    _add_table(builder, _read(text, delimiter))
    return builder.build()


def extract_xlsx(content: bytes) -> Extracted:
    builder = Builder()
    with CalamineWorkbook.from_filelike(open_archive(content)) as workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name)
            if sheet.height:
                builder.heading(name, 1)
                _add_table(builder, ([_cell(value) for value in row] for row in sheet.iter_rows()))
    if builder.is_empty and any(
        "/media/" in name for name in zipfile.ZipFile(io.BytesIO(content)).namelist()
    ):
        raise image_only()
    return builder.build()


def _read(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _regularity(sample: str, delimiter: str) -> tuple[int, bool]:
    """How many rows split to one width. csv.Sniffer is misled by titles, ragged rows and decimal commas."""
    rows = list(islice((row for row in _read(sample, delimiter) if row), _SAMPLE_ROWS))
    alike = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    # Punctuation in a few cells of a single column is no delimiter.
    is_table = 2 * sum(len(row) > 1 for row in rows) >= len(rows)
    return (alike, False) if alike and is_table else (0, delimiter == ",")


def _cell(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)  # Excel's own precision


def _add_table(builder: Builder, raw_rows: Iterable[list[str]]) -> None:
    rows = filter(any, ([cell.strip() for cell in row] for row in raw_rows))
    sample = list(islice(rows, _SAMPLE_ROWS))
    header = _find_header(sample)
    labels: list[str] = []
    for row in chain(sample, rows):
        cells = zip_longest(labels[: len(row)], row)
        builder.paragraph(
            CELL_SEPARATOR.join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)
        )
        if row is header:
            labels = [" ".join(cell.split()) for cell in row]


def _find_header(rows: list[list[str]]) -> list[str] | None:
    """The first row that is mostly filled, as titles above it are not, if it reads like column names."""
    filled = [sum(map(bool, row)) for row in rows]
    most = max(filled, default=0)
    first = next((row for row, count in zip(rows, filled, strict=True) if 2 * count > most), [])
    named = sum(any(map(str.isalpha, cell)) for cell in first)
    return first if most > 1 and named and max(map(len, first)) <= _LABEL_CHARACTERS else None
