-- The watcher's operations. args.targets are the targets that get writes, args.planned all of them.

local EVENTS_KEPT = 10000
-- After so long without a watcher, someone else may have written the targets.
local LONG_GAP_MS = 30000

-- Beyond one for each object.
local SPARE_TOMBSTONES = 10000

local is_dry_run = #args.targets == 0

local function shard_in(target, change)
    return args.only_shard[target] or change.shard
end

local function leading(operation)
    return function()
        if redis.call('GET', at('watcher')) ~= args.token then
            return fenced('its lease is gone')
        end
        if meta('epoch') ~= args.epoch or tonumber(meta('count')) ~= args.count then
            return fenced('Redis lost some of its writes')
        end
        redis.call('PEXPIRE', at('watcher'), args.lease_ms)
        return operation()
    end
end

-- The new epoch's plan marks again whatever these queues held.
local function drop_queues(target, shards)
    for shard = 0, shards - 1 do
        if exists(at(target, 'taken', shard)) then
            redis.call('HSET', at('meta'), 'resume_at', now + args.lease_ms)
            take_back(target, shard)
        end
        for _, part in ipairs({'pending', 'taken', 'parked', 'lease'}) do
            redis.call('UNLINK', at(target, part, shard))
        end
    end
end

local function record_turn(target)
    local turn, fields = args.turns[target], at(target, 'state')
    redis.call('HDEL', fields, 'turn_until', 'obstacle', 'election_failed', 'rival')
    if not turn then
        return
    elseif turn.obstacle == '' then
        redis.call('HSET', fields, 'turn_until', now + args.lease_ms)
        return
    end
    redis.call('HSET', fields, 'turn_until', 0, 'obstacle', turn.obstacle)
    if turn.has_failed then
        redis.call('HSET', fields, 'election_failed', 1)
    elseif turn.is_rivals then
        -- The rival writes meanwhile, so our turn must start from a listing.
        redis.call('HSET', fields, 'rival', 1)
        redis.call('HDEL', fields, 'seeded', 'planned_epoch')
        if not has_due(at(target, 'plans')) then
            want_plan(target, now)
        end
    end
end

-- Watchers remember these, so that an emptied Redis resumes nothing.
local function pauses()
    local since = {}
    for _, target in ipairs(args.pausable) do
        since[target] = state(target, 'paused') or nil
    end
    return cjson.encode(since)
end

-- Returns the pauses, and false or the last leader's name in elections.
function operations.lead()
    local holder = redis.call('GET', at('watcher'))
    if holder and holder ~= args.token then
        return {pauses(), false}
    end
    redis.call('SET', at('watcher'), args.token, 'PX', args.lease_ms)
    local old_shards = tonumber(meta('shards')) or args.shards
    local has_lost_writes = may_be_outdated() or args.knew_ledger and not meta('epoch')
    for target, since in pairs(has_lost_writes and args.pauses or {}) do
        redis.call('HSET', at(target, 'state'), 'paused', since)
    end
    for _, target in ipairs(args.planned) do
        if old_shards ~= args.shards or is_dry_run then
            drop_queues(target, old_shards)
        end
        if has_lost_writes or now - (tonumber(meta('seen_at')) or now) > LONG_GAP_MS then
            redis.call('HDEL', at(target, 'state'), 'seeded')
        end
        if has_lost_writes then
            -- Among them may be the note of a request that is still on its way.
            want_plan_after(target, now + LATE_WRITE_MS)
        end
        if is_dry_run then
            -- Whoever writes meanwhile, the next real run starts from a listing.
            redis.call('HDEL', at(target, 'state'), 'seeded', 'down', 'probe_at')
            redis.call('UNLINK', at(target, 'failed'))
        end
        redis.call('HDEL', at(target, 'state'), 'plan_error', 'plan_failing_since', 'plan_retry_at')
        want_plan(target, now)
        record_turn(target)
    end
    redis.call('HDEL', at('meta'), 'coverage', 'snapshot_began', 'source_error')
    redis.call('HSET', at('meta'), 'format', FORMAT, 'epoch', args.epoch, 'count', 0, 'shards', args.shards)
    local predecessor = meta('candidate') or ''
    redis.call('HSET', at('meta'), 'seen_at', now, 'candidate', args.candidate)
    return {pauses(), predecessor}
end

-- Ends our turns, and gives up the lease once no write under an election is in flight. True when done.
function operations.resign()
    if redis.call('GET', at('watcher')) ~= args.token then
        return true
    end
    local is_quiet = true
    for _, target in ipairs(args.targets) do
        if state(target, 'turn_until') then
            redis.call('HSET', at(target, 'state'), 'turn_until', 0)
            for shard = 0, args.shards - 1 do
                is_quiet = is_quiet and not exists(at(target, 'lease', shard))
            end
        end
    end
    if is_quiet or args.at_once then
        redis.call('DEL', at('watcher'))
    end
    return is_quiet
end

local function log_event(key, action)
    redis.call('XADD', at('events'), 'MAXLEN', '~', EVENTS_KEPT, '*', 'key', key, 'action', action)
end

-- With no worker, or a dead target, objects that come and go must leave nothing behind.
local function leaves_no_trace(target, change)
    local function has(part)
        return redis.call('HEXISTS', at(target, part), change.key) == 1
    end
    local is_taken = redis.call('ZSCORE', at(target, 'taken', shard_in(target, change)), change.key)
    if is_taken or has('written') or has('moved') or has('claims') or has('late') then
        return false
    end
    -- Before the first listing it is unknown whether there is a record. Past the limit, a plan must find out.
    return state(target, 'seeded')
        or redis.call('SCARD', at(target, 'tombstones')) >= redis.call('HLEN', at('objects')) + SPARE_TOMBSTONES
end

local function publish_deletion(change)
    redis.call('SREM', at('missing'), change.key)
    if redis.call('HDEL', at('objects'), change.key) == 1 then
        log_event(change.key, 'delete')
    end
    for _, target in ipairs(change.targets) do
        if leaves_no_trace(target, change) then
            redis.call('ZREM', at(target, 'pending', shard_in(target, change)), change.key)
            redis.call('ZREM', at(target, 'parked', shard_in(target, change)), change.key)
            redis.call('HDEL', at(target, 'failed'), change.key)
            redis.call('SREM', at(target, 'tombstones'), change.key)
        else
            bury(target, shard_in(target, change), change.key)
        end
    end
    return true
end

local function publish_content(change, content)
    local returned = redis.call('SREM', at('missing'), change.key) == 1
    local before = redis.call('HGET', at('objects'), change.key)
    if before == content and not returned then
        return false
    end
    redis.call('HSET', at('objects'), change.key, content)
    log_event(change.key, before and 'update' or 'create')
    for _, target in ipairs(change.targets) do
        redis.call('SREM', at(target, 'tombstones'), change.key)
        redis.call('SREM', at(target, 'held'), change.key)
        mark(target, shard_in(target, change), change.key)
    end
    return true
end

-- ARGV[2 + i] holds the bytes of the i-th change. Returns the shards to wake.
operations.publish = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    local wake, considered = {}, {}
    for index, change in ipairs(args.changes) do
        local publish = change.deleted and publish_deletion or publish_content
        if publish(change, ARGV[2 + index]) then
            for _, target in ipairs(change.targets) do
                if redis.call('SREM', at(target, 'doubted'), change.key) == 1 then
                    want_plan(target, now)
                end
                local queue = target .. '.' .. shard_in(target, change)
                if not considered[queue] and claim_wake(target, shard_in(target, change)) then
                    table.insert(wake, {target, shard_in(target, change)})
                end
                considered[queue] = true
            end
        end
    end
    return wake
end)

operations.hold = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    for _, key in ipairs(args.keys) do
        -- An approval may have removed the object since the snapshot began.
        if redis.call('HEXISTS', at('objects'), key) == 1 then
            redis.call('SADD', at('missing'), key)
        end
    end
end)

operations.finish_snapshot = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    redis.call('HSET', at('meta'), 'coverage', args.coverage, 'snapshot_began', args.began, 'server', server_id())
    redis.call('HDEL', at('meta'), 'source_error')
    for _, target in ipairs(args.replan and args.planned or {}) do
        want_plan(target, now)
    end
end)

operations.lose_source = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    redis.call('HSET', at('meta'), 'source_error', args.reason)
    redis.call('HDEL', at('meta'), 'coverage')
end)

operations.rewrite = leading(function()
    for _, each in ipairs(args.keys) do
        if forget_digest(args.target, each.key) then
            mark(args.target, each.shard, each.key)
        end
    end
end)

local function claim_plan_wake(target)
    -- Without a snapshot, all that a plan can do is fill `written` for the first time.
    local can_work = meta('coverage') or not (is_dry_run or state(target, 'seeded'))
    return can_work
        and not state(target, 'rival')
        and not exists(throttled(target))
        and has_due(at(target, 'plans'))
        and passed(state(target, 'plan_retry_at'))
        and not exists(at(target, 'planner'))
        and redis.call('SET', at(target, 'plan-woken'), 1, 'NX', 'PX', WOKEN_MS)
end

operations.heartbeat = leading(function()
    if meta('coverage') and may_be_outdated() then
        return fenced('another Redis server has taken over')
    end
    redis.call('HSET', at('meta'), 'seen_at', now, 'problems', args.problems, 'sweepers', args.sweepers)
    local plans = {}
    for _, target in ipairs(args.planned) do
        record_turn(target)
        if claim_plan_wake(target) then
            table.insert(plans, target)
        end
    end
    return {now, tonumber(meta('snapshot_wanted')) or 0, shards_to_wake(args.targets, args.shards), plans, pauses()}
end)
