-- The leader's heartbeat: it notes how fresh each target is, and finds the tasks that are due.

-- A target that is down is probed at least this often, even with nothing to write.
local IDLE_PROBE_MS = 10000
-- In one heartbeat.
local OVERDUE_CHECKED = 50

local function claim_plan_wake(target)
    -- Without a snapshot, all that a plan can do is fill `written` for the first time.
    local can_work = meta('coverage')
        or not (is_dry_run or state(target, 'has_listing') or decision('unverified') == 'awaits_snapshot')
    return can_work
        and not state(target, 'has_other_writer')
        and not throttled(target)
        and has_due(at(target, 'plans'))
        and passed(state(target, 'plan_retry_at'))
        and not exists(at(target, 'planner'))
        and redis.call('SET', at(target, 'plan-woken'), 1, 'NX', 'PX', WOKEN_MS)
end

local function claim_probe(target)
    local probe_at = tonumber(state(target, 'probe_at'))
    return probe_at
        and probe_at + IDLE_PROBE_MS <= now
        and redis.call('SET', at(target, 'probe-woken'), 1, 'NX', 'PX', IDLE_PROBE_MS)
end

local function needs_work(target, key)
    for shard = 0, args.shards - 1 do
        if is_queued(target, shard, key) then
            return true
        end
    end
    return false
end

-- The end of a hold leaves its key in `overdue`.
local function earliest_overdue(target)
    for _ = 1, OVERDUE_CHECKED do
        local key = redis.call('ZRANGE', at(target, 'overdue'), 0, 0)[1]
        if not key then
            return nil
        elseif redis.call('HEXISTS', at(target, 'failed'), key) == 1
            or is_replacement_held(target, key)
            or needs_work(target, key) then
            break
        end
        redis.call('ZREM', at(target, 'overdue'), key)
    end
    return earliest(at(target, 'overdue'))
end

-- Moves `fresh_at` up to the oldest change that the target still lacks.
local function note_freshness(target, is_followed)
    local fields = at(target, 'state')
    local since, fresh_at, paused, down, plan_error =
        unpack(redis.call('HMGET', fields, 'followed_since', 'fresh_at', 'paused', 'down', 'plan_error'))
    if not (is_followed and is_planned(target)) then
        redis.call('HDEL', fields, 'followed_since')
        return
    elseif not since then
        since = now
        redis.call('HSET', fields, 'followed_since', now)
    end
    if paused or down or plan_error or not has_turn(target) then
        return
    end
    local oldest = math.min(earliest_overdue(target) or math.huge, select(2, queued(target, args.shards)))
    -- What was marked until a gap ended may have happened at any time in that gap.
    if oldest > tonumber(since) then
        redis.call('HSET', fields, 'fresh_at', math.max(math.min(oldest, now), tonumber(fresh_at) or 0))
    end
end

operations.heartbeat = leading(function()
    if meta('coverage') and may_be_outdated() then
        return fenced('fenced-failover')
    end
    redis.call('HSET', at('meta'), 'seen_at', now, 'problems', args.problems, 'upstream_watchers', args.upstream_watchers)
    local plans, probes = {}, {}
    for _, target in ipairs(args.planned) do
        record_turn(target)
        if claim_plan_wake(target) then
            table.insert(plans, target)
        end
        if claim_probe(target) then
            table.insert(probes, target)
        end
    end
    local has_source = source_is_followed()
    for _, target in ipairs(args.targets) do
        note_freshness(target, has_source and not args.unfollowed[target])
    end
    return by_name({
        now = now,
        snapshot_wanted = tonumber(meta('snapshot_wanted')) or 0,
        shards = shards_to_wake(args.targets, args.shards),
        plans = plans,
        probes = probes,
        pauses = pauses(),
        identity = verified_identity(),
    })
end)
