"""Keys name source objects and target records alike, as kind/namespace/name."""

from hashlib import blake2b
from typing import NewType
from urllib.parse import unquote

import jump

Key = NewType("Key", str)


def make_key(kind: str, namespace: str, name: str) -> Key:
    if "%" not in (plain := f"{kind}/{namespace}/{name}") and plain.count("/") == 2:
        return Key(plain)
    return Key("/".join(part.replace("%", "%25").replace("/", "%2F") for part in (kind, namespace, name)))


def split_key(key: Key) -> tuple[str, str, str]:
    kind, namespace, name = map(unquote, key.split("/")) if "%" in key else key.split("/")
    return kind, namespace, name


def key_parts(key: Key) -> dict[str, str]:
    return dict(zip(("kind", "namespace", "name"), split_key(key), strict=True))


def kind_of(key: Key) -> str:
    return key.partition("/")[0]


def shard_of(key: Key, shards: int) -> int:
    return jump.hash(int.from_bytes(blake2b(key.encode(), digest_size=8).digest()), shards)
