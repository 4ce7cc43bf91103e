"""For the tests of a plugin. docs/plugins.md explains it. It needs no test runner of its own."""

from bcs_sync.testing.memory import MemoryCluster, MemorySource, MemoryStore, MemoryTarget
from bcs_sync.testing.source_contract import SourceContract
from bcs_sync.testing.target_contract import TargetContract

__all__ = ["MemoryCluster", "MemorySource", "MemoryStore", "MemoryTarget", "SourceContract", "TargetContract"]
