"""Only a test that says so starts more than Redis."""

import subprocess

import pytest


@pytest.fixture
def another_server(tmp_path):
    (path := tmp_path / "server").write_text("#!/bin/sh\n")
    path.chmod(0o700)
    return path


def test_a_test_that_does_not_say_so_cannot_start_another_server(another_server):
    with pytest.raises(pytest.fail.Exception, match="beyond_redis"):
        subprocess.Popen([another_server])


def test_the_fixture_allows_it_and_marks_the_test(request, another_server, beyond_redis):
    assert subprocess.call([another_server]) == 0
    assert request.node.get_closest_marker("beyond_redis")
