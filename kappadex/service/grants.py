"""What a key allows."""

from typing import Literal

from kappadex.schema.answers import Caller
from kappadex.schema.entities import DEFAULT_TENANT, Entity, Name
from kappadex.schema.errors import Forbidden
from kappadex.schema.requests import OfEntity
from kappadex.schema.settings import Settings
from kappadex.schema.validation import Model

Scope = Literal["read", "write", "impersonate", "metrics", "admin"]


class Grant(Model):
    """An admin key has every scope, in every tenant."""

    name: Name
    scopes: frozenset[Scope]
    tenant: Name | None = None
    principals: frozenset[Name] = frozenset()

    @property
    def admin(self) -> bool:
        return "admin" in self.scopes

    def has(self, scope: Scope) -> bool:
        return self.admin or scope in self.scopes

    def require(self, scope: Scope) -> None:
        if not self.has(scope):
            raise Forbidden(f"The key lacks the scope `{scope}`.")

    def tenant_for(self, asked: str | None, default: str = DEFAULT_TENANT) -> str:
        if self.tenant is not None and asked not in (None, self.tenant):
            raise Forbidden("The key is bound to another tenant.")
        return self.tenant or asked or default

    def source_tenant(self, settings: Settings, source: str, asked: str | None) -> str:
        configured = settings.sources.get(source)
        return self.tenant_for(asked, configured.tenant if configured else DEFAULT_TENANT)

    def entity(self, settings: Settings, named: OfEntity) -> Entity:
        return Entity(self.source_tenant(settings, named.source, named.tenant), named.source, named.entity_id)

    def caller(self, tenant: str | None, principals: list[str] | None = None) -> Caller:
        """A request can narrow the key's principals. To name others, it needs `impersonate`."""
        if principals is None:
            return Caller(self.tenant_for(tenant), self.principals, reads_all=self.admin)
        if not self.principals.issuperset(principals):
            self.require("impersonate")
        return Caller(self.tenant_for(tenant), frozenset(principals))


def operator(name: str = "admin") -> Grant:
    return Grant(name=name, scopes=frozenset({"admin"}))
