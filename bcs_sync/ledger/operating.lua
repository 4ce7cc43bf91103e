-- What an operator's triggers do to args.target.

local target = args.target
local fields = at(target, 'state')

-- True when it was not paused before.
function operations.pause()
    return redis.call('HSETNX', fields, 'paused', now) == 1
end

function operations.resume()
    -- The pause may so far be only in the database.
    redis.call('HSET', at('decisions'), 'resumed:' .. target, now)
    return redis.call('HDEL', fields, 'paused') == 1
end

-- The leading watcher hears of a pause with its next heartbeat. Until then, the loss of Redis would end it.
function operations.is_pause_unheard()
    local since = tonumber(state(target, 'paused'))
    return since ~= nil and exists(at('watcher')) and (tonumber(meta('seen_at')) or 0) <= since
end

function operations.is_writing()
    for shard = 0, (tonumber(meta('shards')) or 0) - 1 do
        if exists(at(target, 'lease', shard)) and exists(at(target, 'taken', shard)) then
            return true
        end
    end
    return false
end

function operations.mark()
    local shards = tonumber(meta('shards'))
    if shards ~= args.shards then
        return fenced('the ledger has ' .. (shards or 'no') .. ' shards, but this process is set to ' .. args.shards)
    end
    for _, each in ipairs(args.keys) do
        if args.rewrite then
            forget_digest(target, each.shard, each.key)
        end
        mark(target, each.shard, each.key)
    end
end
