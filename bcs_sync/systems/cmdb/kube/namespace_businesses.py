"""Which business a namespace belongs to: the one that the settings name, else its project's, else the one it has."""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from bcs_sync.api.errors import Blocked, TargetError
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.systems.cluster_manager.projects import Projects
from bcs_sync.systems.cmdb.kube.businesses import no_such_business
from bcs_sync.systems.cmdb.kube.context import Context
from bcs_sync.systems.cmdb.kube.fields import Json
from bcs_sync.systems.cmdb.kube.from_kubernetes import part
from bcs_sync.systems.cmdb.settings import Business, CmdbCluster
from bcs_sync.systems.gojson import ShapeError
from bcs_sync.systems.kubernetes import objects

# In a namespace's fields: its project is newer than the context, so the write has to look it up.
IS_UNASKED = "is_unasked"


def _names(business: Business, namespace: str) -> bool:
    return any(fnmatchcase(namespace, each) for each in business.namespaces)


class NamespaceBusinesses:
    def __init__(self, cluster: CmdbCluster, annotation: str, projects: Projects | None) -> None:
        assert cluster.biz_id is not None
        self._cluster, self._own, self._annotation = cluster, cluster.biz_id, annotation
        self._projects = None if cluster.is_mesos else projects

    @property
    def has_lookup(self) -> bool:
        return self._projects is not None

    def look_up(self, namespaces: Iterable[bytes]) -> tuple[dict[str, int | None], dict[str, str]]:
        """The business of each project that these objects name, and the reason for each that cannot be told."""
        assert self._projects
        codes = set()
        for content in namespaces:
            with suppress(ShapeError, AttributeError, TypeError):  # conversion names such an object
                value = objects.decode(content)
                if (code := self._project_of(value)) and not self._named(part(value, "metadata", "name"), code):
                    codes.add(code)
        businesses, doubts = {}, {}
        for code in sorted(codes):
            try:
                businesses[code] = self._projects.business_of(code)
            except TargetError as error:
                doubts[code] = str(error)
        return businesses, doubts

    def fields(self, namespace: str, value: Json, context: Context) -> Json:
        """Pure. Unless `is_placed`, the business is only what an earlier read of CMDB found."""
        code = self._project_of(value)
        if placed := self._named(namespace, code) or (context.projects or {}).get(code):
            return {"bk_biz_id": placed, "is_placed": True}
        needs_no_lookup = context.projects is None or code in context.projects or code in context.doubts
        return {
            "bk_biz_id": context.businesses.get(namespace) or self._own,
            "project": code,
            IS_UNASKED: bool(code) and not needs_no_lookup,
        }

    def remark(self, namespace: str, fields: Json, context: Context) -> Text:
        """What is wrong with a namespace that may need no write, so that none would fail."""
        if (biz_id := context.businesses.get(namespace)) and biz_id in context.missing:
            return no_such_business(biz_id)
        code = fields.get("project", "")
        return _undecided(code, context.doubts[code]) if code in context.doubts else ""

    def business_for(self, fields: Json, current: int | None, *, takes_guests: bool) -> int:
        """For a write. `current` is that of its record, if it has one. A failed lookup raises Blocked."""
        if fields.get("is_placed"):
            return int(fields["bk_biz_id"])
        if self._projects and takes_guests and (code := fields.get("project")) and (not current or fields[IS_UNASKED]):
            try:
                if biz_id := self._projects.business_of(code):
                    return biz_id
            except TargetError as error:
                raise Blocked(_undecided(code, text_of(error))) from None
        return current or (int(fields["bk_biz_id"]) if takes_guests else self._own)

    def business_unseen(self, namespace: str, *, takes_guests: bool) -> int | None:
        """For a namespace whose own object has not come. None if its project could decide."""
        for business in self._cluster.businesses:
            if _names(business, namespace):
                return business.biz_id
            if business.projects and not self._cluster.is_mesos:
                return None
        return None if self._projects and takes_guests else self._own

    def _project_of(self, value: Json) -> str:
        code = part(value, "metadata", "annotations", self._annotation)
        return code if isinstance(code, str) else ""

    def _named(self, namespace: str, project: str) -> int | None:
        businesses = self._cluster.businesses
        return next((each.biz_id for each in businesses if project in each.projects or _names(each, namespace)), None)


def faults_in(context: Context) -> list[str]:
    """Each project, and each recorded namespace, whose business is missing or unknown."""
    owners = [*(("project", *each) for each in (context.projects or {}).items())]
    owners += [("namespace", *each) for each in context.businesses.items()]
    return [
        *(f"{what} {name[:64]!r}: {no_such_business(of)}" for what, name, of in owners if of and of in context.missing),
        *(f"project {code[:64]!r}: {cause}" for code, cause in context.doubts.items()),
    ]


def _undecided(code: str, cause: Text) -> Finding:
    return Finding("project-undecided", project=repr(code[:64]), error=cause)
