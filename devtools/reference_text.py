"""The parts of the reference pages that no code can tell."""

CLI = """
# Command line

Every command prints its result to standard output, and progress and errors to standard error. All but `restore`
and a second `run` work whether or not `kappadex run` is up. Each takes these options:
"""

EXIT_CODES = """
With `--json`, the result is one JSON object in UTF-8 (`export` prints one a line), and a failure is
`{"error", "message", "hint"}`. `erase` and `generations drop` ask first. Ctrl-C or SIGTERM stops any command and
loses nothing that was acknowledged.

| exit code | meaning |
| --- | --- |
| 0 | Done. A standing `run` that was told to stop also exits 0. |
| 1 | Failed or was stopped, or a check found a problem. |
| 2 | Wrong usage: an unknown command or option, or a value that an option cannot take. |

`run --once` exits 1 if it leaves failed documents or could not read a source.
"""

CHANGES = """
## Changes for `append`

One JSON object a line, in UTF-8, or in UTF-16 with a byte-order mark. The whole file is checked before any of it
is written, and an error names the line. `kappadex run` indexes what was appended.

```json
{"source": "crm", "entity_id": "note-7", "version": 1, "text": "Call back on Monday.", "metadata": {"year": 2027}}
{"source": "crm", "entity_id": "note-7", "version": 2, "op": "acl", "acl": ["group:sales"]}
{"source": "crm", "entity_id": "note-7", "version": 3, "op": "delete"}
```
"""

QUERIES = """
## Queries for `eval`

One JSON object a line: a `query` with `relevant` (the entity ids that answer it), `contains` (text that a right chunk
holds) or both. `source`, `tenant` and `principals` are optional.

```json
{"query": "how long do I have to send it back?", "relevant": ["returns.md"], "contains": "30 days"}
```
"""

LIMITS = """
## Limits

| what | at most |
| --- | --- |
| a document | {DOCUMENT_BYTES:,} bytes |
| its metadata | {METADATA_BYTES:,} bytes as JSON, nested {NESTING} deep |
| its readers | {READERS:,} |
| an `entity_id` | {ENTITY_ID_CHARACTERS:,} characters |
| a source, tenant, reader, actor or event id | {NAME_CHARACTERS:,} characters |
| a `reason` | {REASON_CHARACTERS:,} characters |
| a line for `append` or `eval` | {BODY_BYTES:,} characters |
| queries for `eval`, documents for `erase` | {BATCH_CHANGES:,} |
| a query | {QUERY_CHARACTERS:,} characters |
| hits | {K:,} |
| values in a filter | {FILTER_VALUES:,} |
| `--wait` | {WAIT_SECONDS} seconds |
"""

CONFIGURATION = """
# Configuration

kappadex reads `kappadex.toml` from the working folder, or the file that `--config` names. It needs neither:
`kappadex run FOLDER` takes the defaults. `kappadex init` writes a short file to start from.

- The file is UTF-8, and an unknown key is an error. Paths start from the file's folder.
- `[extractor]`, `[chunker]` and `[embedder]` describe the next generation. `kappadex status` shows when the live one
  differs, and `kappadex rebuild` applies the change.
- Without a `url`, each of `[log]`, `[store]`, `[catalog]` and `[vectors]` is embedded in the data folder.
- Secrets come from the [environment](#environment).

## Top level
"""

SOURCES = """
## [sources.NAME]

Each source has a `type`, that type's keys, and these:
"""

ENVIRONMENT = """
## Environment

| variable | meaning |
| --- | --- |
| `KAPPADEX_API_KEY` | A server's admin key, or a client's key. Default for a server: made in the data folder. |
| `KAPPADEX_LOG_FORMAT` | `text` or `json`. Default: `json` for a standing `run` off a terminal, else `text`. |
| `KAPPADEX_CHROMA_HEADER` | A header for each request to a Chroma server, as `Name: value`. |
| `KAPPADEX_EMBEDDER_KEY` | The key of an embedder at another `url` than OpenAI's. See `api_key_env`. |
| `OPENAI_API_KEY` | The key for OpenAI's own `url`. It goes to no other server unless `api_key_env` names it. |
| `HF_TOKEN`, `HF_HOME`, `HF_ENDPOINT`, `HF_HUB_OFFLINE` | How the Hugging Face library fetches and keeps models. |
| `XDG_CACHE_HOME` | Where prepared models are kept. Default: `~/.cache`. |
| `KAFKA_SASL_PASSWORD` | The SASL password. See `sasl_password_env`. |
| `KAFKA_SSL_PASSWORD` | The password of `ssl_keyfile`. See `ssl_password_env`. |
| `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY`, `AWS_SESSION_TOKEN` | The credentials for S3. |
| `AWS_ENDPOINT_URL_S3`, `AWS_ENDPOINT_URL` | The S3 server, where `endpoint` is not set. |
| `AWS_REGION`, `AWS_DEFAULT_REGION` | The region, where `region` is not set. |
| `AWS_CA_BUNDLE`, `SSL_CERT_FILE` | The certificates to trust for S3. |
| `PGPASSWORD` | The password of a PostgreSQL catalog. |
| `OTEL_EXPORTER_OTLP_ENDPOINT` and the other `OTEL_` variables | Where metrics and traces go. Default: nowhere. |
"""
