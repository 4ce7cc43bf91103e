-- What all clusters share for args.target. It is always on the broker.
--   bcs:pace:<target>       the time up to which its rate limit is used up
--   bcs:throttled:<target>  why it asked for a pause, for as long as that lasts
--   bcs:writers:<target>    the two clusters that wrote to it last, by time

-- Returns the milliseconds until the writes may start. First come, first served.
function operations.reserve()
    local name = 'bcs:pace:' .. args.target
    local start = math.max(tonumber(redis.call('GET', name)) or 0, now)
    local finish = start + args.writes * 1000 / args.rate
    redis.call('SET', name, string.format('%.3f', finish), 'PX', math.ceil(finish - now))
    return math.ceil(start - now)
end

function operations.throttle()
    local name = 'bcs:throttled:' .. args.target
    if redis.call('PTTL', name) < args.ms then
        redis.call('SET', name, args.reason, 'PX', args.ms)
    end
end

function operations.note_writer()
    note_writer(args.target)
end

function operations.has_other_writer()
    return has_other_writer(args.target)
end
