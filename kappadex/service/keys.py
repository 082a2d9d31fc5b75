"""API keys. The catalog holds only their hashes."""

import hashlib
import os
import secrets
import time
from datetime import datetime
from typing import Self

import orjson
import sqlalchemy as sa
from pydantic import Field, model_validator
from sqlalchemy import Connection

from kappadex.projections.catalog.statements import find, put, remove
from kappadex.projections.catalog.tables import api_keys
from kappadex.projections.index import Index
from kappadex.schema import limits
from kappadex.schema.entities import DEFAULT_TENANT, Name
from kappadex.schema.errors import BadInput, NotFound, Refused
from kappadex.schema.reports import Done, moment
from kappadex.schema.requests import Nothing
from kappadex.schema.settings import Settings
from kappadex.schema.validation import Model, Report
from kappadex.service.grants import Grant, Scope
from kappadex.service.ownership import write_secret

KEY_VARIABLE = "KAPPADEX_API_KEY"
KEY_FILE = "api.key"
_SCOPED = "kdxs_"


class RevokeKey(Model):
    name: Name


class CreateKey(RevokeKey):
    scopes: list[Scope] = Field(min_length=1, max_length=5)
    tenant: Name | None = None
    principals: list[Name] = Field(default_factory=list, max_length=limits.READERS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "admin" in self.scopes and (self.tenant or self.principals):
            raise ValueError("an admin key reaches every tenant and principal, so it takes neither")
        return self


class KeyView(Report):
    name: str
    scopes: list[Scope]
    tenant: str | None
    principals: list[str]
    created_at: datetime


class NewKey(KeyView):
    key: str = Field(description="Shown only this once.")


class Keys(Report):
    keys: list[KeyView]


def new_secret(prefix: str = "kdx_") -> str:
    return prefix + secrets.token_urlsafe(32)


def admin_secret(settings: Settings) -> str:
    """From the environment, or else from the data folder, where it is made on first use.

    Clients read the same variable, and their key must not turn admin because a server started in their shell.
    """
    if (secret := os.environ.get(KEY_VARIABLE, "").strip()) and not secret.startswith(_SCOPED):
        return secret
    path = settings.data_dir / KEY_FILE
    if not path.exists():
        write_secret(path, new_secret() + "\n")
    if not (secret := path.read_text().strip()):
        raise BadInput(f"{path} is empty.", hint="Remove it, and a new key is made.")
    return secret


def hash_secret(secret: str) -> str:
    """A key is 256 random bits, so a plain hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def find_grant(index: Index, secret: str) -> Grant | None:
    """Asks the catalog every time, so a revocation holds at once on every replica."""
    with index.catalog.read() as connection:
        rows = find(connection, api_keys.c.digest, [hash_secret(secret)], "record")
    if not rows:
        return None
    record = orjson.loads(rows[0][0])
    return Grant(**{name: record[name] for name in Grant.model_fields})


def create_key(index: Index, grant: Grant, request: CreateKey) -> NewKey:
    tenant = None if "admin" in request.scopes else request.tenant or DEFAULT_TENANT
    view = KeyView(**request.model_dump() | {"tenant": tenant}, created_at=moment(time.time()))
    secret = new_secret(_SCOPED)
    with index.catalog.write() as connection:
        if any(key.name == request.name for key in _keys(connection).values()):
            raise Refused(
                f"A key is already named {request.name}.", hint="Revoke it, or choose another name."
            )
        put(connection, api_keys, [(hash_secret(secret), view.model_dump_json().encode())])
    index.catalog.flush()
    return NewKey(**dict(view), key=secret)


def list_keys(index: Index, grant: Grant, request: Nothing) -> Keys:
    with index.catalog.read() as connection:
        return Keys(keys=sorted(_keys(connection).values(), key=lambda key: key.name))


def revoke_key(index: Index, grant: Grant, request: RevokeKey) -> Done:
    with index.catalog.write() as connection:
        digests = [digest for digest, key in _keys(connection).items() if key.name == request.name]
        if not digests:
            raise NotFound(f"No key is named {request.name}.", hint="See: kappadex keys list")
        remove(connection, api_keys.c.digest, digests)
    index.catalog.flush()
    return Done(message=f"Revoked {request.name}.")


def _keys(connection: Connection) -> dict[str, KeyView]:
    return {
        digest: KeyView.model_validate_json(record)
        for digest, record in connection.execute(sa.select(api_keys))
    }
