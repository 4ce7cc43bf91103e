-- The journal: the latest reconciliations of args.target that are worth telling of.

local journal = at(args.target, 'journal')

-- An entry with the same `sameness` as the newest takes its place, so that one lasting trouble pushes nothing out.
function operations.note()
    if not meta('epoch') then
        return
    end
    local entry = {time = now, since = now, times = 1, sameness = args.sameness, outcome = args.outcome}
    local text = redis.call('ZRANGE', journal, -1, -1)[1]
    local newest = text and cjson.decode(text)
    if newest then
        entry.time = math.max(now, newest.time + 1)
        if args.sameness and newest.sameness == args.sameness then
            entry.since, entry.times = newest.since, newest.times + 1
            redis.call('ZREM', journal, text)
        end
    end
    redis.call('ZADD', journal, entry.time, cjson.encode(entry))
    redis.call('ZREMRANGEBYRANK', journal, 0, -args.kept - 1)
end

function operations.entries()
    return redis.call('ZRANGE', journal, 0, -1)
end
