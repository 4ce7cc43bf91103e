"""The ledger: one cluster's objects, and what each target still needs, kept in Redis.

Each role has a class and a Lua script of the same name, in which every operation is atomic:
`publishing` for the watcher, `syncing` for sync tasks, `planning` for reconciliation, `operating` for
manual triggers, `deciding` for what outlasts Redis, `scaling` for the autoscaler and `reading` for commands.
The watcher's script is made of `leading.lua`, `publishing.lua` and `heartbeat.lua`.
`history` holds what waits for the database, and `moving` takes a ledger to another server or frees it.
`migrating.lua` brings one from a former format.
`common.lua` lists the Redis keys and what must always hold for each.
"""
