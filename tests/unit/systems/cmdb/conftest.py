import pytest

from tests.support.kube_cmdb.server import RELEASES
from tests.support.kube_target import serving


@pytest.fixture(params=RELEASES)
def cmdb(request):
    yield from serving(request.param)
