"""The bucket source: lists an S3 or MinIO prefix, and reads the objects whose ETag is new."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from functools import cache
from threading import Event

from minio.error import S3Error
from urllib3.exceptions import DecodeError

from kappadex.log.epochs import epoch_key
from kappadex.log.s3_client import CONNECTIONS, s3_client, s3_errors
from kappadex.schema.errors import Refused
from kappadex.schema.limits import DOCUMENT_BYTES
from kappadex.schema.settings.sources import BucketSettings
from kappadex.sources.listing import Content, Item, Listing, Selection, entity_id_of, too_large, within
from kappadex.sources.listing_reconciler import Reconciler
from kappadex.sources.source import Capture

_STORE_MARK = "/" + epoch_key(0)
_OBJECT_ERRORS = ("AccessDenied", "InvalidObjectState", "InvalidRequest")
"""No permission, archived, or encrypted with a customer's key: the other objects can still be read."""


class BucketSource:
    def __init__(self, settings: BucketSettings) -> None:
        self._settings = settings
        self._place = settings.url.rstrip("/")
        self._bucket, _, prefix = self._place.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._selection = Selection(settings)
        self._client = s3_client(settings)

    def sync(self, capture: Capture, stop: Event) -> None:
        reconciler = Reconciler(capture, self._settings, self._place, self._read_all, stop)
        if listing := self._list(stop):
            reconciler.catch_up(listing)

    def follow(self, capture: Capture, stop: Event) -> None:
        reconciler = Reconciler(capture, self._settings, self._place, self._read_all, stop)
        # Emptying a large bucket takes several listings, so a run of them that shrink is judged as one.
        just_deleted = 0
        while not stop.wait(self._settings.scan_seconds):
            if listing := self._list(stop):
                before = reconciler.known
                lost = reconciler.catch_up(listing, just_deleted=just_deleted)
                shrunk = min(lost, before - reconciler.known)
                just_deleted = just_deleted + shrunk if shrunk > 0 else 0

    def _list(self, stop: Event) -> Listing | None:
        """The whole listing or an error, never a part: what is not listed gets deleted. None if stopped."""
        stores: set[str] = set()
        found = []
        with s3_errors(self._place):
            for item in self._objects(stores):
                if stop.is_set():
                    return None
                found.append(item)
        listing = Listing(folders={""}, skipped=dict.fromkeys(stores, "kappadex store"))
        reaches = cache(lambda folder: not within(folder, stores) and self._selection.reaches(folder))
        for item in found:
            entity_id = entity_id_of(item.locator.removeprefix(self._prefix))
            folder, _, name = entity_id.rpartition("/")
            if name and reaches(folder) and self._selection.takes_file(entity_id, name):
                listing.add(entity_id, item)
        return listing

    def _objects(self, stores: set[str]) -> Iterator[Item]:
        """Jumps over any kappadex store, which would be indexed into itself, and adds it to `stores`."""
        after = None
        while True:
            for found in self._client.list_objects(
                bucket_name=self._bucket, prefix=self._prefix, recursive=True, start_after=after
            ):
                item = Item(found.object_name or "", found.etag or "", found.size or 0)
                path = "/" + item.locator.removeprefix(self._prefix)
                if path.endswith(_STORE_MARK) and self._marks_store(item):
                    if path == _STORE_MARK:
                        raise Refused(
                            f"{self._place} is both a source and a kappadex store.",
                            hint="Give the store a prefix of its own.",
                        )
                    stores.add(entity_id_of(path[1:].removesuffix(_STORE_MARK)))
                    after = item.locator.removesuffix(_STORE_MARK) + "0"  # the character after "/"
                    break
                yield item
            else:
                return

    def _marks_store(self, item: Item) -> bool:
        content = self._read(item)
        return isinstance(content, Content) and b'"log_id"' in content.data

    def _read_all(self, items: Sequence[Item]) -> list[Content | str | None]:
        with s3_errors(self._place), ThreadPoolExecutor(CONNECTIONS, "bucket") as pool:
            return list(pool.map(self._read, items))

    def _read(self, item: Item) -> Content | str | None:
        try:
            response = self._client.get_object(bucket_name=self._bucket, object_name=item.locator)
        except ValueError as error:
            return f"Cannot ask for this key: {error}."
        except S3Error as error:
            if error.code == "NoSuchKey":
                return None
            if error.code in _OBJECT_ERRORS or (error.code or "").startswith("KMS."):
                return f"Cannot read it: the server answered {error.code}."
            raise
        try:
            # The object may have been replaced since it was listed.
            if cause := too_large(int(response.headers.get("Content-Length", 0))):
                return cause
            data = response.read(DOCUMENT_BYTES + 1, decode_content=True)
            if len(data) > DOCUMENT_BYTES:
                return f"It unpacks to more than the limit of {DOCUMENT_BYTES:,} bytes."
        except DecodeError:
            return "It is not packed as its Content-Encoding says."
        finally:
            response.close()
            response.release_conn()
        modified = response.headers.get("Last-Modified")
        return Content(
            data,
            response.headers.get("ETag", "").strip('"') or "none",
            parsedate_to_datetime(modified).timestamp() if modified else None,
        )
