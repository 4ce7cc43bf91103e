-- A cluster's decisions: its pauses, its holds and its identity. The database keeps a copy of them.

local HOLDS = {held = 'held', held_replacements = 'held-replacements'}

local function verify()
    redis.call('HDEL', at('decisions'), 'unverified', 'objector')
    for _, target in ipairs(planned_targets()) do
        want_plan(target, now)
    end
end

-- Returns the identity that is trusted from now on, which is empty if the cluster has none. False if nothing objects.
function operations.trust()
    local identity = decision('answering')
    if identity and identity ~= '' then
        redis.call('HDEL', at('decisions'), 'answering')
    elseif decision('objector') then
        identity = decision('identity') or ''
        verify()
    else
        return false
    end
    if identity ~= '' then
        redis.call('HSET', at('decisions'), 'identity', identity, 'trusted_at', now)
    end
    return identity
end

function operations.read_at()
    return tonumber(decision('read_at')) or 0
end

-- An emptied ledger has taken the objects of whoever answered first.
local function start_over()
    drop_strangers_objects(args.targets)
    if meta('epoch') then
        redis.call('HSET', at('history'), 'barred', meta('epoch'))
        redis.call('HDEL', at('meta'), 'coverage')
        redis.call('HSET', at('meta'), 'awaits_snapshot', 1)
        redis.call('HINCRBY', at('meta'), 'count', 1) -- fences the watcher
    end
end

local function restore_identity(identity, read_at)
    local current = decision('identity')
    if identity ~= '' and (tonumber(decision('trusted_at')) or 0) < read_at then
        redis.call('HSET', at('decisions'), 'identity', identity)
        if decision('unverified') then
            verify()
        end
        if current and current ~= identity then
            start_over()
        end
    end
end

local function restore_holds(target, copy)
    for _, address in ipairs(copy.held[target] or {}) do
        if not is_present(address) and redis.call('SISMEMBER', at(target, 'tombstones'), address) == 0 then
            redis.call('SADD', at(target, 'held'), address)
        end
    end
    for _, address in ipairs(copy.held_replacements[target] or {}) do
        redis.call('SADD', at(target, 'held-replacements'), address)
    end
end

local function restore_pause(target, copy)
    local resumed = math.max(copy.resumed[target] or 0, tonumber(decision('resumed:' .. target)) or 0)
    local since = math.max(copy.paused[target] or 0, tonumber(state(target, 'paused')) or 0)
    if resumed > 0 then
        redis.call('HSET', at('decisions'), 'resumed:' .. target, resumed)
    end
    if since > resumed then
        redis.call('HSET', at(target, 'state'), 'paused', since)
    else
        redis.call('HDEL', at(target, 'state'), 'paused')
    end
end

-- What has been decided since the loss stays.
local function restore(copy)
    restore_identity(copy.identity, copy.read_at)
    for _, target in ipairs(args.targets) do
        restore_pause(target, copy)
        restore_holds(target, copy)
    end
    for kind, reason in pairs(copy.reasons) do
        redis.call('HSETNX', at('decisions'), 'why:' .. kind, reason)
    end
end

local function current_decisions()
    local found = {identity = verified_identity() or '', paused = {}, resumed = {}, reasons = {}}
    found.held, found.held_replacements = {}, {}
    local missing, held_kinds = redis.call('SMEMBERS', at('missing')), {}
    local function note_kinds(keys)
        for _, key in ipairs(keys) do
            held_kinds[key:match('^[^/]*')] = true
        end
    end
    note_kinds(missing)
    for _, target in ipairs(args.targets) do
        found.paused[target] = tonumber(state(target, 'paused'))
        found.resumed[target] = tonumber(decision('resumed:' .. target))
        for field, part in pairs(HOLDS) do
            local addresses = redis.call('SMEMBERS', at(target, part))
            -- Those that no plan has noted yet.
            for _, key in ipairs(part == 'held' and missing or {}) do
                local address = redis.call('HGET', at(target, 'moved'), key) or key
                local has_record = redis.call('HEXISTS', at(target, 'written'), address) == 1
                if has_record and redis.call('SISMEMBER', at(target, part), address) == 0 then
                    table.insert(addresses, address)
                end
            end
            note_kinds(addresses)
            found[field][target] = #addresses > 0 and addresses or nil
        end
    end
    for _, field in ipairs(redis.call('HKEYS', at('decisions'))) do
        local kind = field:match('^why:(.*)')
        if held_kinds[kind] then
            found.reasons[kind] = decision(field)
        elseif kind then
            redis.call('HDEL', at('decisions'), field)
        end
    end
    return found
end

-- The ledger may lack a part of a copy that was read later than it knows of, or that another database has.
function operations.exchange()
    local last, copy = operations.read_at(), args.copy
    if last < args.last_read_at then
        return fenced('fenced-writes-lost') -- and the copy may be older than those
    elseif copy.read_at > last or decision('database') ~= args.database then
        restore(copy)
    end
    local read_at = math.max(now, last + 1, copy.read_at + 1, copy.forgotten_at + 1)
    redis.call('HSET', at('decisions'), 'read_at', read_at, 'database', args.database)
    return {read_at, cjson.encode(current_decisions())}
end
