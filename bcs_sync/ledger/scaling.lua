-- The autoscaler's operations. Its keys:
--   lease    only its holder decides
--   state    hash    paused, since (the first round), began (the last), ended, error, driver (that knows the kind)
--   memory   hash    namespace/name -> what is remembered of that autoscaler, as JSON
--   samples  JSON    the newest of each container

-- For a watcher to bring back a pause that Redis has lost.
local RESTORE_MS = 3000

local lease, fields, memory = at('autoscaler', 'lease'), at('autoscaler', 'state'), at('autoscaler', 'memory')

local leased = under_lease(lease, 'fenced-round-lease')

function operations.acquire()
    local is_early = now - (tonumber(state('autoscaler', 'began')) or 0) < args.min_age_ms
    if is_early or not redis.call('SET', lease, args.token, 'NX', 'PX', args.lease_ms) then
        return false
    end
    redis.call('HSET', at('meta'), 'format', FORMAT) -- a cluster that is only scaled has no watcher to note it
    redis.call('HSET', fields, 'began', now)
    redis.call('HSETNX', fields, 'since', now)
    return true
end

operations.renew = leased(function() end)

operations.remember = leased(function()
    redis.call('HSET', memory, args.name, ARGV[3])
end)

-- Returns why it may not scale, if so. A scale is noted before it is asked for, and so never under a pause.
operations.note_scale = leased(function()
    if state('autoscaler', 'paused') then
        return 'is paused'
    end
    if not meta('epoch') and now - state('autoscaler', 'since') < RESTORE_MS then
        return 'waits a moment, since Redis is empty'
    end
    redis.call('HSET', memory, args.name, ARGV[3])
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
