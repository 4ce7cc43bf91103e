"""Our nodes in ZooKeeper, under parents of every ACL."""

import secrets
from contextlib import closing

import pytest
from kazoo.exceptions import NoAuthError
from kazoo.security import make_acl, make_digest_acl
from pydantic import SecretStr

from bcs_sync.net.registry import registry_in
from bcs_sync.net.zookeeper import Ensemble
from tests.support.registry import BASE, Registry

OWNER = make_digest_acl("owner", "x", all=True)


def register_under(acl, registry, zookeeper, login):
    parent = secrets.token_hex(4)
    registry.client.ensure_path(BASE)
    registry.client.create(f"{BASE}/{parent}", acl=acl)
    ours = registry_in(Ensemble(zookeeper.address, login and SecretStr(login), None))
    ours.register(service := f"{parent}/election/cluster", "_c_", {"ip": "here"})
    return ours, service


@pytest.mark.parametrize(
    ("entry", "login"),
    [
        # Without the right to administer, ZooKeeper hides the digests in the ACL that it shows.
        (make_digest_acl("sync", "pw", read=True, create=True, delete=True), "sync:pw"),
        (make_digest_acl("sync", "pw", create=True), "sync:pw"),
        (make_acl("world", "anyone", read=True, create=True), "sync:pw"),
        (make_acl("world", "anyone", read=True, create=True), None),
        (make_acl("world", "anyone", create=True), None),
    ],
)
def test_we_can_use_our_nodes_and_the_parents_owner_can_see_them(registry, zookeeper, entry, login):
    ours, service = register_under([OWNER, entry], registry, zookeeper, login)
    [member] = ours.members(service)
    registry.client.add_auth("digest", "owner:x")
    assert registry.members(service) == [(member.node, {"ip": "here"})]
    ours.remove(service, member)
    assert ours.members(service) == []


def test_nodes_under_a_private_parent_stay_private(registry, zookeeper):
    _, service = register_under([OWNER], registry, zookeeper, "owner:x")
    with closing(Registry(zookeeper.address)) as stranger, pytest.raises(NoAuthError):
        stranger.client.get_children(f"{BASE}/{service}")
