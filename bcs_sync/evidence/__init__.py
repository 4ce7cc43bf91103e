"""The evidence behind `report`: each reconciliation, what it repaired, and when a target was stale or unwatched."""
