-- What commands read, each in one consistent piece.

local FAILURES_SHOWN = 50

function operations.source()
    return cjson.encode({
        now = now,
        leader = redis.call('GET', at('watcher')) or nil,
        shards = tonumber(meta('shards')),
        objects = redis.call('HLEN', at('objects')),
        coverage = source_is_followed() and cjson.decode(meta('coverage')) or nil,
        snapshot_began = tonumber(meta('snapshot_began')),
        problems = meta('problems') or '[]',
        sweepers = meta('sweepers') or '[]',
        error = meta('source_error') or nil,
    })
end

function operations.target()
    local target, waiting, oldest = args.target, 0, now
    for shard = 0, (tonumber(meta('shards')) or 0) - 1 do
        for _, part in ipairs({'pending', 'taken'}) do
            waiting = waiting + redis.call('ZCARD', at(target, part, shard))
            oldest = math.min(oldest, earliest(at(target, part, shard)) or now)
        end
    end
    local failures = {}
    local sample = redis.call('HRANDFIELD', at(target, 'failed'), FAILURES_SHOWN, 'WITHVALUES')
    for index = 1, #sample, 2 do
        failures[sample[index]] = cjson.decode(sample[index + 1])
    end
    local planned_at = tonumber(state(target, 'planned_at'))
    return cjson.encode({
        records = redis.call('HLEN', at(target, 'written')),
        pending = waiting,
        lag = (now - oldest) / 1000,
        failed = redis.call('HLEN', at(target, 'failed')),
        failures = failures,
        planned = is_planned(target),
        has_turn = has_turn(target),
        obstacle = state(target, 'obstacle') or nil,
        plan_due = has_due(at(target, 'plans')),
        plan_age = planned_at and (now - planned_at) / 1000,
        report = cjson.decode(state(target, 'report') or '{}'),
        election_failed = state(target, 'election_failed') ~= false,
        context_error = state(target, 'context_error') or nil,
        throttled = redis.call('GET', throttled(target)) or nil,
        down = state(target, 'down') or nil,
        plan_error = state(target, 'plan_error') or nil,
    })
end

-- Returns the time of the request: any snapshot that begins later answers it.
function operations.request_snapshot()
    if meta('epoch') then
        redis.call('HSET', at('meta'), 'snapshot_wanted', now)
    end
    return now
end
