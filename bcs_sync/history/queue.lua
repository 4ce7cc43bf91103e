-- The queue of batches from a cluster's watcher to the recorder. It is one hash, so that it moves with the ledger.
--
--   history  hash  born (when this hash was made), done and last (the places of the last batch that was dropped, and
--                  that was added), bytes, refused_at, unwanted (a run that the recorder cannot follow),
--                  barred (an epoch that read another cluster), and for each place "<time> <run> <number> <content>"

local SPARE_BYTES, BYTES_PER_OBJECT = 512 * 1024, 200
-- Several hundred entries.
local BURST_BYTES = 4096
local queue = at('history')

local function number(field)
    return tonumber(redis.call('HGET', queue, field)) or 0
end

local function room()
    return SPARE_BYTES + BYTES_PER_OBJECT * redis.call('HLEN', at('objects'))
end

-- False if the run is over. A new one begins only when there is room for all that it has to say.
function operations.append()
    local unwanted, barred = unpack(redis.call('HMGET', queue, 'unwanted', 'barred'))
    if meta('epoch') ~= args.epoch or barred == args.epoch or unwanted == args.run then
        return false
    end
    if number('bytes') > room() / (args.number == 0 and 4 or 1) then
        redis.call('HSET', queue, 'refused_at', now)
        return false
    end
    local batch = table.concat({now, args.run, args.number, ARGV[3]}, ' ')
    redis.call('HSETNX', queue, 'born', now)
    redis.call('HSET', queue, redis.call('HINCRBY', queue, 'last', 1), batch)
    redis.call('HINCRBY', queue, 'bytes', #batch)
    return true
end

-- The syncs of a burst get the cores first, unless the queue is filling up.
local function is_deferred(done)
    local bytes = number('bytes')
    return bytes >= BURST_BYTES
        and bytes < room() / 4
        and math.abs(now - tonumber(redis.call('HGET', queue, done + 1):match('%d+'))) < args.defer_ms
end

function operations.peek()
    local batches, bytes, done = {}, 0, number('done')
    for place = done + 1, is_deferred(done) and done or number('last') do
        table.insert(batches, redis.call('HGET', queue, place))
        bytes = bytes + #batches[#batches]
        if bytes >= args.bytes then
            break
        end
    end
    local in_doubt = decision('identity') and not decision('read_at') and 1 or 0
    return by_name({batches = batches, born = number('born'), through = done + #batches, in_doubt = in_doubt})
end

function operations.drop()
    if number('born') ~= args.born then
        return
    end
    for place = number('done') + 1, math.min(args.through, number('last')) do
        redis.call('HINCRBY', queue, 'bytes', -#redis.call('HGET', queue, place))
        redis.call('HDEL', queue, place)
        redis.call('HSET', queue, 'done', place)
    end
    if args.unwanted then
        redis.call('HSET', queue, 'unwanted', args.unwanted)
    end
end
