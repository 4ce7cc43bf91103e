-- The watcher's operations. args.targets are the targets that get writes, args.planned all of them.

local EVENTS_KEPT = 10000
local MAY_REPLACE_ITSELF = 1

-- In each shard. More would be a backlog of their own.
local EXPRESS_KEYS = 100
-- A target that is down is probed at least this often, even with nothing to write.
local IDLE_PROBE_MS = 10000

-- Beyond one for each object.
local SPARE_TOMBSTONES = 10000

-- In one heartbeat.
local OVERDUE_CHECKED = 50

local is_dry_run = #args.targets == 0

local function shard_in(target, change)
    return args.only_shard[target] or change.shard
end

-- A lease that lapsed is taken up again. Nobody else has led meanwhile, or the epoch would be another.
local function leading(operation)
    return function()
        local holder, is_our_epoch = redis.call('GET', at('watcher')), meta('epoch') == args.epoch
        if holder and holder ~= args.token then
            return redis.error_reply('DEPOSED another watcher has taken over')
        elseif not holder and (not is_our_epoch or has_long_gap()) then
            return fenced('its lease is gone')
        elseif not is_our_epoch or tonumber(meta('count')) ~= args.count then
            return fenced('Redis lost some of its writes')
        end
        redis.call('SET', at('watcher'), args.token, 'PX', args.lease_ms)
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
        for _, part in ipairs({'pending', 'express', 'taken', 'parked', 'lease'}) do
            redis.call('UNLINK', at(target, part, shard))
        end
    end
end

local function record_turn(target)
    local result, fields = args.election_results[target], at(target, 'state')
    redis.call('HDEL', fields, 'turn_until', 'obstacle', 'election_failed', 'rival')
    if not result then
        return
    elseif result.standby_reason == '' then
        redis.call('HSET', fields, 'turn_until', now + args.lease_ms)
        return
    end
    redis.call('HSET', fields, 'turn_until', 0, 'obstacle', result.standby_reason)
    if result.has_failed then
        redis.call('HSET', fields, 'election_failed', 1)
    elseif result.has_other_writer then
        -- The other writes meanwhile, so our turn must start from a listing.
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

-- Its pause and its counts stay, in case it comes back.
local function drop_target(target, shards)
    drop_queues(target, shards)
    drop_log(target)
    for part in ('written written_at tombstones held held-replacements permits altered failed late'):gmatch('%S+') do
        redis.call('UNLINK', at(target, part))
    end
    redis.call('UNLINK', at(target, 'moved'), at(target, 'claims'), at(target, 'doubted'), at(target, 'plans'))
    redis.call('UNLINK', at(target, 'overdue'), at(target, 'rewrites'))
    redis.call('HDEL', at(target, 'state'), 'seeded', 'context', 'report', 'findings', 'fresh_at')
end

local function drop_former_targets(shards)
    local is_planned_now = {}
    for _, target in ipairs(args.planned) do
        is_planned_now[target] = true
    end
    for _, target in ipairs(cjson.decode(meta('targets') or '[]')) do
        if not is_planned_now[target] then
            drop_target(target, shards)
        end
    end
end

-- For a cluster that has left. True once nothing but its pauses is left.
function operations.free()
    if exists(at('watcher')) or now - (tonumber(meta('seen_at')) or 0) < args.unwatched_ms then
        return false
    end
    for _, target in ipairs(meta('targets') and cjson.decode(meta('targets')) or args.planned) do
        local paused = state(target, 'paused')
        drop_target(target, tonumber(meta('shards')) or 0)
        redis.call('UNLINK', at(target, 'state'), at(target, 'counts'), at(target, 'touched'))
        if paused then
            redis.call('HSET', at(target, 'state'), 'paused', paused)
        end
    end
    redis.call('UNLINK', at('meta'), at('objects'), at('missing'), at('unconfirmed'), at('events'), at('history'))
    redis.call('UNLINK', at('decisions'))
    return true
end

function operations.lead()
    local holder, is_failing = redis.call('GET', at('watcher')), meta('source_error') ~= false
    local is_deposed = holder == args.depose and (is_failing or not args.only_if_failing)
    if holder and holder ~= args.token and not is_deposed then
        return by_name({pauses = pauses(), identity = decision('identity'), leader = holder, is_failing = is_failing})
    end
    redis.call('SET', at('watcher'), args.token, 'PX', args.lease_ms)
    local old_shards = tonumber(meta('shards')) or args.shards
    local has_lost_writes = may_be_outdated() or args.knew_ledger and not meta('epoch')
    for target, since in pairs(has_lost_writes and args.pauses or {}) do
        redis.call('HSET', at(target, 'state'), 'paused', since)
    end
    if has_lost_writes and args.identity then
        redis.call('HSET', at('decisions'), 'identity', args.identity)
    end
    local has_other_view = meta('view') and meta('view') ~= args.view
    local is_outdated = has_lost_writes or has_long_gap() or has_other_view
    local awaits_snapshot = meta('epoch') and (is_outdated or not is_described() or meta('awaits_snapshot'))
    drop_former_targets(old_shards)
    for _, target in ipairs(args.planned) do
        if old_shards ~= args.shards or is_dry_run then
            drop_queues(target, old_shards)
        end
        if not args.takes_log[target] and exists(at(target, 'log-state')) then
            drop_log(target)
        end
        -- A master that died while its slot moved leaves any part of the keys, perhaps without `meta`.
        if is_outdated or not meta('epoch') then
            redis.call('HDEL', at(target, 'state'), 'seeded')
            redis.call('UNLINK', at(target, 'permits'))
        end
        if has_other_view then
            redis.call('HDEL', at(target, 'state'), 'context')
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
        redis.call('HDEL', at(target, 'state'), 'plan_error', 'plan_failing_since', 'plan_retry_at', 'followed_since')
        redis.call('HSETNX', at(target, 'state'), 'fresh_at', now)
        want_plan(target, now)
        record_turn(target)
    end
    redis.call('HDEL', at('meta'), 'coverage', 'snapshot_began', 'source_error', 'awaits_snapshot')
    redis.call('HSET', at('meta'), 'format', FORMAT, 'epoch', args.epoch, 'count', 0, 'shards', args.shards)
    redis.call('HSET', at('meta'), 'described', args.epoch, 'view', args.view, 'kinds', args.kinds)
    redis.call('HSET', at('meta'), 'targets', cjson.encode(args.planned), 'selection', args.selection)
    if awaits_snapshot then
        redis.call('HSET', at('meta'), 'awaits_snapshot', 1)
    end
    local predecessor = meta('candidate') or ''
    redis.call('HSET', at('meta'), 'seen_at', now, 'candidate', args.candidate)
    return by_name({pauses = pauses(), identity = decision('identity'), leads = true, predecessor = predecessor})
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
    redis.call('SREM', at('unconfirmed'), change.key)
    if redis.call('HDEL', at('objects'), change.key) == 1 then
        log_event(change.key, 'delete')
    end
    for _, target in ipairs(change.targets) do
        if leaves_no_trace(target, change) then
            redis.call('ZREM', at(target, 'pending', shard_in(target, change)), change.key)
            redis.call('ZREM', at(target, 'parked', shard_in(target, change)), change.key)
            redis.call('HDEL', at(target, 'failed'), change.key)
            redis.call('ZREM', at(target, 'overdue'), change.key)
            redis.call('HDEL', at(target, 'permits'), change.key)
            redis.call('SREM', at(target, 'tombstones'), change.key)
        else
            set_tombstone(target, shard_in(target, change), change.key)
        end
    end
    return true
end

local plans_are_done = {}
-- For the history: of each content, the bytes that it replaced, or one of these.
local replaced, IS_SAME, IS_NEW = {}, 0, 1

local function publish_content(change, content)
    local returned = redis.call('SREM', at('missing'), change.key) + redis.call('SREM', at('unconfirmed'), change.key) > 0
    local before = redis.call('HGET', at('objects'), change.key)
    if args.tells_replaced then
        table.insert(replaced, (returned or not before) and IS_NEW or before == content and IS_SAME or before)
    end
    if before == content and not returned then
        return false
    end
    redis.call('HSET', at('objects'), change.key, content)
    log_event(change.key, before and 'update' or 'create')
    for _, target in ipairs(change.targets) do
        redis.call('SREM', at(target, 'tombstones'), change.key)
        redis.call('SREM', at(target, 'held'), change.key)
        -- A change that is seen as it happens needs no approval, just as such a deletion needs none.
        if plans_are_done[target] and redis.call('SISMEMBER', at(target, 'held-replacements'), change.key) == 0 then
            redis.call('HSETNX', at(target, 'permits'), change.key, MAY_REPLACE_ITSELF)
        end
        mark(target, shard_in(target, change), change.key)
    end
    return true
end

local function let_overtake(target, change)
    local shard = shard_in(target, change)
    -- Where the order matters, a new record may need one that waits before it.
    local needs_order = args.only_shard[target] and redis.call('HEXISTS', at(target, 'written'), change.key) == 0
    if not needs_order and (redis.call('ZRANK', at(target, 'pending', shard), change.key) or 0) > 0 then
        redis.call('ZADD', at(target, 'express', shard), 'NX', now, change.key)
        redis.call('ZREMRANGEBYRANK', at(target, 'express', shard), 0, -EXPRESS_KEYS - 1)
    end
end

-- ARGV[2 + i] holds the bytes of the i-th change. Returns the shards to wake.
operations.publish = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    local wake, considered = {}, {}
    for _, target in ipairs(args.targets) do
        plans_are_done[target] = is_planned(target)
    end
    for index, change in ipairs(args.changes) do
        local publish = change.deleted and publish_deletion or publish_content
        if publish(change, ARGV[2 + index]) then
            for _, target in ipairs(change.targets) do
                if redis.call('SREM', at(target, 'doubted'), change.key) == 1 then
                    want_plan(target, now)
                end
                if change.express then
                    let_overtake(target, change)
                end
                local queue = target .. '.' .. shard_in(target, change)
                if not considered[queue] and claim_wake(target, shard_in(target, change)) then
                    table.insert(wake, {target = target, shard = shard_in(target, change)})
                end
                considered[queue] = true
            end
        end
    end
    return by_name({wake = rows(wake), replaced = replaced})
end)

function operations.present()
    local found = {}
    for _, key in ipairs(args.keys) do
        if redis.call('HEXISTS', at('objects'), key) == 1 and not is_missing(key) then
            table.insert(found, key)
        end
    end
    return found
end

operations.hold = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    for _, key in ipairs(args.keys) do
        -- An approval may have removed the object since the snapshot began.
        if redis.call('HEXISTS', at('objects'), key) == 1 then
            redis.call('SADD', at('missing'), key)
            redis.call('SREM', at('unconfirmed'), key)
        end
    end
    for kind, reason in pairs(args.reasons) do
        redis.call('HSET', at('decisions'), 'why:' .. kind, reason)
    end
end)

-- Plans bring each target's held records up to date.
operations.want_plans = leading(function()
    for _, target in ipairs(args.planned) do
        want_plan_after(target, now)
    end
end)

-- Returns the identity that is trusted. The first one is, unless the settings pin one.
operations.identify = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    if args.pinned and args.pinned ~= decision('identity') then
        redis.call('HSET', at('decisions'), 'identity', args.pinned, 'trusted_at', now)
    elseif args.identity ~= '' then
        redis.call('HSETNX', at('decisions'), 'identity', args.identity)
    end
    local trusted = decision('identity')
    if trusted == args.identity then
        redis.call('HDEL', at('decisions'), 'answering')
    else
        redis.call('HSET', at('decisions'), 'answering', args.identity)
        if args.identity ~= '' then
            redis.call('HSET', at('meta'), 'awaits_snapshot', 1)
        end
    end
    return trusted
end)

-- Of a deletion that can no longer be confirmed, a later plan must find out again.
operations.mark_unconfirmed = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    for _, key in ipairs(args.keys) do
        if redis.call('HEXISTS', at('objects'), key) == 1 then
            redis.call('SADD', at('unconfirmed'), key)
        else
            for _, target in ipairs(args.targets) do
                redis.call('SREM', at(target, 'tombstones'), key)
            end
        end
    end
end)

-- For objects of a kind that is no longer read. Returns the targets that hold a record of any of them.
operations.forget = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    local holders = {}
    for _, target in ipairs(args.targets) do
        for _, digest in ipairs(redis.call('HMGET', at(target, 'written'), unpack(args.keys))) do
            if digest then
                table.insert(holders, target)
                break
            end
        end
    end
    redis.call('HDEL', at('objects'), unpack(args.keys))
    redis.call('SREM', at('missing'), unpack(args.keys))
    redis.call('SREM', at('unconfirmed'), unpack(args.keys))
    return holders
end)

operations.finish_snapshot = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    redis.call('HSET', at('meta'), 'coverage', args.coverage, 'snapshot_began', args.began, 'server', server_id())
    redis.call('HDEL', at('meta'), 'source_error', 'awaits_snapshot')
    if args.error then
        redis.call('HSET', at('meta'), 'source_error', args.error)
    end
    for _, target in ipairs(args.replan and args.planned or {}) do
        want_plan(target, now)
    end
end)

operations.lose_source = leading(function()
    redis.call('HINCRBY', at('meta'), 'count', 1)
    redis.call('HSET', at('meta'), 'source_error', args.reason, 'seen_at', now)
    redis.call('HDEL', at('meta'), 'coverage')
end)

operations.rewrite = leading(function()
    for _, each in ipairs(args.keys) do
        if forget_digest(args.target, each.shard, each.key) then
            mark(args.target, each.shard, each.key)
        end
    end
end)

local function claim_plan_wake(target)
    -- Without a snapshot, all that a plan can do is fill `written` for the first time.
    local can_work = meta('coverage') or not (is_dry_run or state(target, 'seeded'))
    return can_work
        and not state(target, 'rival')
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
        for _, part in ipairs({'pending', 'taken', 'parked'}) do
            if redis.call('ZSCORE', at(target, part, shard), key) then
                return true
            end
        end
    end
    return false
end

-- A worker of an earlier release settles a key without taking it out of `overdue`. So does the end of a hold.
local function earliest_overdue(target)
    for _ = 1, OVERDUE_CHECKED do
        local key = redis.call('ZRANGE', at(target, 'overdue'), 0, 0)[1]
        if not key then
            return nil
        elseif redis.call('HEXISTS', at(target, 'failed'), key) == 1
            or redis.call('SISMEMBER', at(target, 'held-replacements'), key) == 1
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
        return fenced('another Redis server has taken over')
    end
    redis.call('HSET', at('meta'), 'seen_at', now, 'problems', args.problems, 'sweepers', args.upstream_watchers)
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
    })
end)
