"""CMDB may be unable to take a pod while the account may not read its node."""

from dataclasses import replace

import pytest

from bcs_sync.fleet.resolving import resolve
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Coverage
from bcs_sync.report import health
from bcs_sync.report.observe import observe
from bcs_sync.report.scope import Scope
from bcs_sync.settings.whole import Settings


@pytest.mark.parametrize("failed", [0, 1])
def test_status_names_the_missing_right_only_while_objects_fail(redis, failed):
    cluster = {"id": "BCS-K8S-40001", "source": "kubernetes", "kubeconfig": "unused", "biz_id": 3}
    seen = observe(
        Scope(resolve(Settings(redis=redis.url, cmdb={"url": "http://127.0.0.1:1", "api": "kube"}, clusters=[cluster])))
    )
    [state] = seen.clusters
    source = replace(state.source, coverage=Coverage(passed_over={"Node": "grant it"}))
    seen.clusters[0] = replace(state, source=source, targets={"cmdb": replace(state.targets["cmdb"], failed=failed)})
    assert (
        sum(
            each.values.get("reason") == Finding("parents-forbidden", reason="grant it")
            for each in health.problems(seen)
        )
        == failed
    )
