"""The file types that kappadex can extract."""

MARKDOWN = "text/markdown"
TEXT = "text/plain"
RST = "text/x-rst"
HTML = "text/html"
CSV = "text/csv"
TSV = "text/tab-separated-values"
JSON = "application/json"
PDF = "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

BY_EXTENSION = {
    "md": MARKDOWN,
    "markdown": MARKDOWN,
    "mdx": MARKDOWN,
    "txt": TEXT,
    "text": TEXT,
    "rst": RST,
    "html": HTML,
    "htm": HTML,
    "xhtml": HTML,
    "csv": CSV,
    "tsv": TSV,
    "json": JSON,
    "pdf": PDF,
    "docx": DOCX,
    "pptx": PPTX,
    "xlsx": XLSX,
}


def media_type_of(name: str) -> str | None:
    """The type that a file name's extension stands for, or None if kappadex cannot extract it."""
    _, dot, extension = name.rpartition(".")
    return BY_EXTENSION.get(extension.lower()) if dot else None
