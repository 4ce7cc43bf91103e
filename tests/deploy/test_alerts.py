"""The alert rules, evaluated by promtool: each fires for its own cause, and none on a healthy fleet."""

import subprocess

import pytest
import yaml

from tests.support import ROOT

RULES = ROOT / "deploy/alerts.yml"
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
PAIR = '{cluster="C",target="storage"}'
RECONCILED = f"last_successful_reconciliation_timestamp_seconds{PAIR}"
HEALTHY = {
    "redis_up": 1,
    "healthy": 1,
    "reconcile_interval_seconds": 300,
    'source_up{cluster="C"}': 1,
    'unserved_queues{pool="storage"}': 0,
    f"target_up{PAIR}": 1,
    **{f"{name}{PAIR}": 0 for name in ("lag_seconds", "held_deletions", "failed_objects", "paused", "standing_by")},
    RECONCILED: "0+60",
}
CASES = [
    ({}, None),
    ({"redis_up": "_"}, "BcsSyncMetricsAbsent"),
    ({"redis_up": 0}, "BcsSyncRedisDown"),
    ({'source_up{cluster="C"}': 0}, "BcsSyncSourceDown"),
    ({f"target_up{PAIR}": 0, f"lag_seconds{PAIR}": 500}, "BcsSyncTargetDown"),
    ({'unserved_queues{pool="storage"}': 2}, "BcsSyncNoWorker"),
    ({f"lag_seconds{PAIR}": 61}, "BcsSyncLagging"),
    ({f"held_deletions{PAIR}": 40}, "BcsSyncDeletionsHeld"),
    ({f"failed_objects{PAIR}": 1}, "BcsSyncObjectsFailing"),
    ({f"paused{PAIR}": 1, f"lag_seconds{PAIR}": 500}, "BcsSyncNotWriting"),
    ({f"standing_by{PAIR}": 1, RECONCILED: 0}, "BcsSyncNotWriting"),
    ({RECONCILED: 0}, "BcsSyncReconciliationOverdue"),
    ({"healthy": 0}, "BcsSyncUnhealthy"),
]


@pytest.mark.parametrize(("readings", "alert"), CASES)
def test_a_cause_fires_its_alert_and_no_other(tmp_path, readings, alert):
    series = [{"series": f"bcs_sync_{name}", "values": f"{value}x90"} for name, value in (HEALTHY | readings).items()]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "80m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [case]}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_has_a_case_and_a_place_in_the_runbook():
    assert set(ALERTS) == {alert for _, alert in CASES if alert}
    assert [alert for alert in ALERTS if alert not in (ROOT / "docs/operations.md").read_text()] == []
