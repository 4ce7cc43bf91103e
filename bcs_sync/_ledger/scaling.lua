-- The autoscaler's operations. Its keys:
--   lease    only its holder decides
--   state    hash    paused, began (the last round), ended, error, driver (at which the kind is registered)
--   memory   hash    namespace/name -> what is remembered of that autoscaler, as JSON
--   samples  JSON    the newest of each container

local lease, fields, memory = at('autoscaler', 'lease'), at('autoscaler', 'state'), at('autoscaler', 'memory')

local leased = under_lease(lease, 'the round lost its lease')

function operations.acquire()
    local is_early = now - (tonumber(state('autoscaler', 'began')) or 0) < args.min_age_ms
    if is_early or not redis.call('SET', lease, args.token, 'NX', 'PX', args.lease_ms) then
        return false
    end
    redis.call('HSET', fields, 'began', now)
    return true
end

operations.renew = leased(function() end)

-- True when it was kept. A scale is noted before it is asked for, and so never under a pause.
operations.remember = leased(function()
    if args.unless_paused and state('autoscaler', 'paused') then
        return false
    end
    redis.call('HSET', memory, args.name, ARGV[3])
    return true
end)

operations.keep = leased(function()
    redis.call('SET', at('autoscaler', 'samples'), ARGV[3])
    for _, name in ipairs(args.gone) do
        redis.call('HDEL', memory, name)
    end
end)

operations.registered = leased(function()
    redis.call('HSET', fields, 'driver', args.driver)
end)

operations.release = leased(function()
    redis.call('HSET', fields, 'ended', now, 'error', args.error)
    redis.call('DEL', lease)
end)
