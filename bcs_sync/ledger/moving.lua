-- Moves a cluster's ledger from one server to another. Each operation runs on one of them, or on the broker.
--
--   meta    format    MOVED once the ledger has left, so that no script runs here, not even an earlier release's
--           moved_to  its address then. On the broker this is the signpost, which says where the ledger is.
--           home      the number of the last move that this server knows of. The highest is right.
--           led_at    on the broker, when a watcher last renewed the signpost
--           arriving  the keys here are half a copy
--   mover   lease     on the new server; only its holder copies

local mover = at('mover')
local leased = under_lease(mover, 'another process is moving it')

local function is_sealed()
    return meta('format') == MOVED
end

local function is_in_use()
    return not is_sealed() and (exists(at('watcher')) or exists(at('autoscaler', 'lease')))
end

local function home()
    return tonumber(meta('home')) or 0
end

local function seal()
    redis.call('HSET', at('meta'), 'format', MOVED, 'moved_to', args.address, 'home', args.home, 'led_at', now)
end

function operations.look()
    return cjson.encode({
        now = now,
        home = home(),
        moved_to = is_sealed() and meta('moved_to') or nil,
        is_led = now - (tonumber(meta('led_at')) or 0) < args.lease_ms,
        is_in_use = is_in_use(),
        has_epoch = meta('epoch') ~= false,
        is_arriving = meta('arriving') ~= false,
        mover = redis.call('GET', mover) or nil,
        server = server_id(),
    })
end

-- On the new server. False if the ledger has arrived meanwhile.
function operations.begin()
    if not is_sealed() and (meta('home') or args.is_broker) then
        return false
    elseif not redis.call('SET', mover, args.token, 'NX', 'PX', args.lease_ms) then
        return fenced('another process is moving it')
    end
    return true
end

function operations.release()
    if redis.call('GET', mover) == args.token then
        redis.call('DEL', mover)
    end
end

-- On the old server, which must be as the mover last saw it.
function operations.seal()
    if is_in_use() or home() ~= args.seen_home then
        return fenced('another process has just used it')
    end
    seal()
end

-- Of these keys, those that last, with their types.
function operations.types()
    local found = {}
    for _, name in ipairs(args.names) do
        if redis.call('PTTL', name) == -1 then
            found[name] = redis.call('TYPE', name).ok
        end
    end
    return cjson.encode(found)
end

operations.clear = leased(function()
    redis.call('HSET', at('meta'), 'arriving', 1)
    for _, name in ipairs(args.names) do
        redis.call('UNLINK', name)
    end
end)

operations.put = leased(function()
    redis.call(args.command, args.name, unpack(ARGV, 3))
end)

-- The rest of ARGV is the old `meta`, if there was one. The ledger is then treated as after a failover.
operations.arrive = leased(function()
    if #ARGV > 2 then
        redis.call('DEL', at('meta'))
        redis.call('HSET', at('meta'), unpack(ARGV, 3))
    end
    redis.call('HDEL', at('meta'), 'moved_to', 'led_at', 'arriving')
    redis.call('HSET', at('meta'), 'format', FORMAT, 'home', args.home)
    if meta('epoch') then
        -- The old server's workers may still have requests on their way.
        redis.call('HSET', at('meta'), 'server', MOVED, 'resume_at', now + args.lease_ms)
    end
end)

-- On the broker. Fails if it knows of a later move.
function operations.post_sign()
    if home() > args.home then
        return fenced('it has moved on')
    end
    local has_leftovers = meta('epoch') ~= false
    seal()
    return has_leftovers
end

-- On a server whose ledger was given up for lost, and has come back.
function operations.give_up()
    if home() < args.home then
        seal()
    end
end

-- On the old server. Only the seal stays.
function operations.drop()
    if is_sealed() and home() == args.home and not exists(mover) then
        local moved_to = meta('moved_to')
        for _, name in ipairs(args.names) do
            redis.call('UNLINK', name)
        end
        redis.call('DEL', at('meta'))
        redis.call('HSET', at('meta'), 'format', MOVED, 'moved_to', moved_to, 'home', args.home, 'led_at', now)
    end
end
