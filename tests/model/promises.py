"""What the model checks. Every failure names the promise that it breaks."""

from enum import Enum


class Promise(Enum):
    CONVERGES = "once faults stop, the target equals the source"
    NEWEST_WINS = "an older value is never sent over a newer one"
    KEEPS_LIVE_RECORDS = "the record of an object that exists is never deleted"
    WRITES_ONLY_CHANGES = "a record that is right is not written"
    LEAVES_NOTHING_BEHIND = "Redis keeps nothing that is no longer needed"
    SHOWS_FAILURES = "the failures that are shown are the real ones"
    HEEDS_A_PAUSE = "no request begins under a pause"
    HEEDS_THE_KINDS = "a kind that is not synced is not sent"
    KEEPS_HOLDS = "a held deletion waits for its approval"
    HOLDS_THE_WHOLE_LOSS = "of a sudden loss, at most max_count records go"
    KEEPS_THE_WINDOW = "the brake remembers a loss for as long as its window"
    PASSES_WHAT_HAS_ENDED = "the deletion of a pod is never held"
    KEEPS_PARENTS = "the parent of a held record stays"
    SHOWS_HOLDS = "the holds that are shown are the records without an object"
    HEEDS_AN_APPROVAL = "a record goes once its deletion is approved"
    KEEPS_TO_ITS_CLUSTER = "another cluster's object is never written"


class BrokenPromise(AssertionError):
    def __init__(self, promise, how):
        super().__init__(f"{promise.name} ({promise.value}): {how}")
        self.promise = promise
