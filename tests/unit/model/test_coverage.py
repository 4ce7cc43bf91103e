import pytest

from bcs_sync.ledger.codecs import decode, encode
from bcs_sync.model.objects import Coverage


@pytest.mark.parametrize("field", ["incomplete", "passed_over"])
class TestWhatAnAbsenceProves:
    def test_nothing_in_a_kind_that_was_not_read(self, field):
        coverage = Coverage(**{field: {"Pod": "forbidden"}})
        assert not coverage.proves_absence("Pod/north/web")
        assert coverage.proves_absence("Service/north/web")

    def test_nothing_in_the_one_namespace_that_was_not_read(self, field):
        coverage = Coverage(**{field: {"Pod/south": "forbidden"}})
        assert not coverage.proves_absence("Pod/south/web")
        assert coverage.proves_absence("Pod/north/web")
        assert coverage.proves_absence("Pod/south-east/web")


def test_a_coverage_is_stored_whole():
    coverage = Coverage({"Pod/south": "a"}, {"Job": "b"}, passed_over={"Event": "c"})
    assert decode(Coverage, encode(coverage)) == coverage


def test_a_coverage_that_an_earlier_release_stored_opens():
    assert decode(Coverage, '{"incomplete":{"Pod":"a"},"absent":{},"rootless":false}') == Coverage({"Pod": "a"})
