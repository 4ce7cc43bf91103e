-- A cluster's evidence on its way to the database. Plans add reconciliations here, and the heartbeat adds lapses.

-- While the database is away. The entries are a cluster's, and the names a target's.
local MOST_ENTRIES, MOST_NAMES = 5000, 10000
local queue = at('evidence')

-- Each names the one before it, so that the recorder can tell when one is lost.
function operations.note()
    if not meta('epoch') then
        return
    end
    local target, fields = args.target, at(args.target, 'state')
    local previous = tonumber(state(target, 'reconciled_at')) or 0
    local time = math.max(now, previous + 1)
    redis.call('HSET', fields, 'reconciled_at', time)
    redis.call('HINCRBY', at(target, 'counts'), 'drifted', args.repaired)
    if redis.call('ZCARD', queue) < MOST_ENTRIES then
        local has_room = redis.call('HINCRBY', fields, 'queued_names', args.named) <= MOST_NAMES
        queue_evidence(target, time, {previous, args.compared, args.repaired, args.held, has_room and ARGV[3] or '[]'})
    end
end

function operations.peek()
    local targets = {}
    for _, target in ipairs(planned_targets()) do
        local values = redis.call('HMGET', at(target, 'state'),
            'first_led_at', 'reconciled_at', 'watched_at', 'fresh_at', 'stale_since', 'stale_worst')
        local first_led_at, reconciled_at, watched_at, fresh_at, stale_since, worst = unpack(values)
        targets[target] = {
            first_led_at = tonumber(first_led_at) or now,
            reconciled_at = tonumber(reconciled_at),
            watched_at = tonumber(watched_at),
            fresh_at = tonumber(stale_since or fresh_at),
            staleness = worst and math.max(tonumber(worst), now - (tonumber(fresh_at) or 0)) or nil,
        }
    end
    return {now, cjson.encode(targets), redis.call('ZRANGE', queue, 0, -1)}
end

function operations.drop()
    redis.call('ZREM', queue, unpack(ARGV, 3))
    for _, target in ipairs(planned_targets()) do
        redis.call('HDEL', at(target, 'state'), 'queued_names')
    end
end
