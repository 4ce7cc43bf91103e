"""Which gaps an answer names: those in which a part of it may be hidden."""

import pytest

from bcs_sync.fleet.resolving import resolve
from bcs_sync.web.page.search import search
from tests.support.history import pod


@pytest.fixture
def past(past_in_a_file):
    past_in_a_file.start(pod("a"), incomplete=["ConfigMap", "Service"])
    past_in_a_file.record()
    return past_in_a_file


def kinds_of(gaps):
    return {gap["kind"] for gap in gaps if gap["kind"]}


@pytest.mark.parametrize("question", [{"ip": "10.0.0.1"}, {"node": "node-a"}, {"image": "app"}])
def test_a_kind_without_ips_nodes_and_images_hides_none_of_them(past, question):
    assert kinds_of(past.ask(**question).gaps) == {"Service"}


def test_any_kind_may_hide_a_name(past):
    assert (
        kinds_of(past.ask().gaps)
        == kinds_of(search(resolve(past.settings), q="10.0.0.1")["gaps"])
        == {"ConfigMap", "Service"}
    )


def test_every_gap_counts_in_a_cluster_whose_source_is_no_longer_known(past):
    past.settings = past.settings.model_copy(update={"clusters": []})
    assert kinds_of(past.ask(ip="10.0.0.1").gaps) == {"ConfigMap", "Service"}
