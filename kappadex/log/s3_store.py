"""A store in a bucket of MinIO or any other S3."""

import io
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from minio.error import S3Error

from kappadex.log.s3_client import CONNECTIONS, s3_client, s3_errors
from kappadex.log.store import Listed
from kappadex.schema.limits import MIB
from kappadex.schema.settings.storage import S3_URL, StoreSettings

# Above any object's size: the parts of an abandoned multipart upload would outlive an erasure.
_PART_BYTES = 1024 * MIB


class S3Store:
    def __init__(self, settings: StoreSettings) -> None:
        url = S3_URL.fullmatch(settings.url or "")
        assert url
        prefix = (url["prefix"] or "").strip("/")
        self._place = f"the store at {settings.url}"
        self._bucket = url["bucket"]
        self._prefix = f"{prefix}/" if prefix else ""
        self._client = s3_client(settings)
        self._pool = ThreadPoolExecutor(CONNECTIONS, "store-s3")
        with s3_errors(self._place):
            self._make_bucket()

    def put(self, objects: Mapping[str, bytes]) -> None:
        with s3_errors(self._place):
            # A single write does not queue behind a bulk one. A failure cancels what has not started.
            each = map if len(objects) == 1 else self._pool.map
            for _ in each(self._put, objects, objects.values()):
                pass

    def get(self, key: str) -> bytes | None:
        with s3_errors(self._place):
            try:
                response = self._client.get_object(bucket_name=self._bucket, object_name=self._prefix + key)
            except S3Error as error:
                if error.code == "NoSuchKey":
                    return None
                raise
            try:
                return response.read()
            finally:
                response.close()
                response.release_conn()

    def list(self, prefix: str, *, after: str = "") -> Iterator[Listed]:
        with s3_errors(self._place):
            for found in self._client.list_objects(
                bucket_name=self._bucket,
                prefix=self._prefix + prefix,
                recursive=True,
                start_after=self._prefix + after if after > prefix else None,
            ):
                assert found.object_name
                assert found.last_modified
                key = found.object_name.removeprefix(self._prefix)
                if key > after and not key.endswith("/"):
                    yield Listed(key, found.last_modified.timestamp())

    def remove(self, keys: Iterable[str]) -> None:
        with s3_errors(self._place):
            for _ in self._pool.map(self._remove, keys):
                pass

    def _make_bucket(self) -> None:
        # A listing, since keys that are limited to the prefix may not ask about the bucket itself.
        try:
            next(self._client.list_objects(bucket_name=self._bucket, prefix=f"{self._prefix}epochs/"), None)
        except S3Error as error:
            if error.code != "NoSuchBucket":
                raise
            try:
                self._client.make_bucket(bucket_name=self._bucket)
            except S3Error as race:
                if race.code not in ("BucketAlreadyOwnedByYou", "BucketAlreadyExists"):
                    raise

    def _put(self, key: str, content: bytes) -> None:
        self._client.put_object(
            bucket_name=self._bucket,
            object_name=self._prefix + key,
            data=io.BytesIO(content),
            length=len(content),
            part_size=_PART_BYTES,
        )

    def _remove(self, key: str) -> None:
        name = self._prefix + key
        listing = self._client.list_objects(
            bucket_name=self._bucket, prefix=name, recursive=True, include_version=True
        )
        versions: list[str | None]
        try:
            versions = [found.version_id for found in listing if found.object_name == name]
        except S3Error as error:
            if error.code != "NotImplemented":
                raise
            versions = [None]  # a server without versioning
        # The newest goes last, so that the key is still listed if this is cut short.
        for version in reversed(versions):
            self._client.remove_object(bucket_name=self._bucket, object_name=name, version_id=version)
