-- What commands read, each in one consistent piece.

local FAILURES_SHOWN = 50

-- The same ones each time, so that a page that is refreshed stands still.
local function sample_of(hash)
    local found, sample = {}, redis.call('HSCAN', hash, 0, 'COUNT', FAILURES_SHOWN)[2]
    for index = 1, #sample, 2 do
        found[sample[index]] = cjson.decode(sample[index + 1])
    end
    return found
end

local function history_state()
    local fields = redis.call('HMGET', at('history'), 'done', 'refused_at')
    local oldest = redis.call('HGET', at('history'), (tonumber(fields[1]) or 0) + 1)
    return oldest and tonumber(oldest:match('%d+')) or nil, tonumber(fields[2])
end

function operations.source()
    local history_waits_since, history_refused_at = history_state()
    local newest = redis.call('XREVRANGE', at('changes'), '+', '-', 'COUNT', 1)[1]
    return cjson.encode({
        newest = newest and {tonumber(newest[1]:match('%d+')), newest[2][2], newest[2][4]},
        now = now,
        leader = redis.call('GET', at('watcher')) or nil,
        shards = tonumber(meta('shards')),
        objects = redis.call('HLEN', at('objects')),
        coverage = source_is_followed() and cjson.decode(meta('coverage')) or nil,
        kinds = meta('kinds') or nil,
        selection = meta('selection') or nil,
        snapshot_began = tonumber(meta('snapshot_began')),
        problems = meta('problems') or '[]',
        expiring = meta('expiring') or '[]',
        upstream_watchers = meta('upstream_watchers') or '[]',
        error = meta('source_error') or nil,
        history_waits_since = history_waits_since,
        history_refused_at = history_refused_at,
        identity = decision('identity') or nil,
        answering = decision('answering') or nil,
        is_verified = not decision('unverified'),
        objector = decision('objector') or nil,
    })
end

-- How many keys wait, and for how many seconds the oldest has.
local function backlog(target)
    local waiting, oldest = queued(target, tonumber(meta('shards')) or 0)
    return waiting, math.max(now - oldest, 0) / 1000
end

local function log_state(target)
    local function field(name)
        return redis.call('HGET', at(target, 'log-state'), name) or nil
    end
    return exists(at(target, 'log-state')) and {
        pending = redis.call('ZCARD', at(target, 'log')),
        lag = math.max(now - (earliest(at(target, 'log')) or now), 0) / 1000,
        failing = redis.call('HLEN', at(target, 'log-failing')),
        failing_since = tonumber(field('failing_since')),
        error = field('error'),
        dropped_at = tonumber(field('dropped_at')),
        has_caught_up = field('caught_up') == meta('epoch') and not field('has_dropped'),
    } or nil
end

local function target_state(target)
    local waiting, lag = backlog(target)
    local planned_at = tonumber(state(target, 'planned_at'))
    local fresh_at = tonumber(state(target, 'fresh_at'))
    return cjson.encode({
        staleness = fresh_at and math.max(now - fresh_at, 0) / 1000,
        records = redis.call('HLEN', at(target, 'written')),
        pending = waiting,
        lag = lag,
        holds = exists(at(target, 'holds')),
        failed = redis.call('HLEN', at(target, 'failed')),
        failures = sample_of(at(target, 'failed')),
        altered = redis.call('HLEN', at(target, 'altered')),
        alterations = sample_of(at(target, 'altered')),
        planned = is_planned(target),
        has_turn = has_turn(target),
        standby_reason = state(target, 'standby_reason') or nil,
        plan_due = has_due(at(target, 'plans')),
        plan_age = planned_at and (now - planned_at) / 1000,
        planned_at = planned_at,
        paused_at = tonumber(state(target, 'paused')),
        written_at = tonumber(state(target, 'written_at')),
        report = cjson.decode(state(target, 'report') or '{}'),
        log = log_state(target),
        election_failed = state(target, 'election_failed') ~= false,
        context_error = state(target, 'context_error') or nil,
        throttled = throttled(target) or nil,
        down = state(target, 'down') or nil,
        plan_error = state(target, 'plan_error') or nil,
    })
end

function operations.target()
    return target_state(args.target)
end

-- The source's, and then that of each target.
function operations.states()
    local states = { operations.source() }
    for _, target in ipairs(args.planned) do
        states[#states + 1] = target_state(target)
    end
    return states
end

function operations.counts()
    local counts, fields = {}, redis.call('HGETALL', at(args.target, 'counts'))
    for index = 1, #fields, 2 do
        counts[fields[index]] = tonumber(fields[index + 1])
    end
    return cjson.encode(counts)
end

function operations.trace()
    local target, key, shard = args.target, args.key, args.shard
    local function due_in(part)
        return tonumber(redis.call('ZSCORE', at(target, part, shard), key))
    end
    local failure = redis.call('HGET', at(target, 'failed'), key)
    local written = redis.call('HGET', at(target, 'written'), key)
    return cjson.encode({
        shard = shard,
        is_taken = due_in('taken') ~= nil,
        is_held = hold_on(target, key) and not is_replacement_held(target, key),
        written = written == IN_FLIGHT and UNKNOWN or written or nil,
        written_at = tonumber(redis.call('HGET', at(target, 'written_at'), key)),
        is_replacement_held = is_replacement_held(target, key),
        due = due_in('pending') or due_in('parked'),
        ahead = redis.call('ZRANK', at(target, 'pending', shard), key) or 0,
        failure = failure and cjson.decode(failure) or nil,
    })
end

local function is_below(key, paths)
    for _, path in ipairs(paths) do
        if key == path or key:sub(1, #path + 1) == path .. '/' then
            return true
        end
    end
    return #paths == 0
end

-- Returns the id of the newest change of all, and the newest args.count at or below any of args.paths.
function operations.changes()
    local newest, found, before = nil, {}, '+'
    repeat
        local page = redis.call('XREVRANGE', at('changes'), before, '-', 'COUNT', 100)
        for _, change in ipairs(page) do
            newest, before = newest or change[1], '(' .. change[1]
            if #found < args.count and is_below(change[2][2], args.paths) then
                found[#found + 1] = { change[1], change[2][2], change[2][4] }
            end
        end
    until #page == 0 or #found == args.count
    return cjson.encode({ newest = newest, found = found })
end

-- The keys that were queued by args.queued_by, and that no sync has settled or failed at since.
operations.untried = for_each_key(function(key, shard)
    local function was_due(...)
        return (tonumber(redis.call('ZSCORE', at(args.target, ...), key)) or math.huge) <= args.queued_by
    end
    return was_due('pending', shard)
        or was_due('taken', shard)
        or was_due('overdue') and redis.call('HEXISTS', at(args.target, 'failed'), key) == 0
end)

-- Returns the time of the request: any snapshot that begins later answers it.
function operations.request_snapshot()
    if meta('epoch') then
        redis.call('HSET', at('meta'), 'snapshot_wanted', now)
    end
    return now
end
