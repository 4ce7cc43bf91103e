-- Brings a cluster's ledger from format 1 or 2 to format 3. KEYS[1] is the cluster's prefix.
-- If ARGV[1] is 'command', it leaves a ledger that an old watcher leads, and returns 1.
--
-- Redis runs it in one piece, but undoes nothing if a command fails. So the first write shuts out every role, only the
-- last lets the new ones in, and each step between them can be repeated.

local LEASE_MS = 6000

local prefix = KEYS[1]
local meta = prefix .. 'meta'

local function rename_field(hash, old, new)
    local value = redis.call('HGET', hash, old)
    if value then
        redis.call('HSET', hash, new, value)
        redis.call('HDEL', hash, old)
    end
end

local function rename_key(old, new)
    if redis.call('EXISTS', old) == 1 then
        redis.call('RENAME', old, new)
    end
end

-- Joined as text, since cjson would round the times.
local function merge_findings(state)
    local report, findings = unpack(redis.call('HMGET', state, 'report', 'findings'))
    if report and findings then
        redis.call('HSET', state, 'report', report:sub(1, -2) .. ',' .. findings:sub(2))
    end
    redis.call('HDEL', state, 'findings')
end

-- 0.2.0 counted an inherited record among those that the target had altered.
local function drop_inherited(altered)
    local entries = redis.call('HGETALL', altered)
    for index = 1, #entries, 2 do
        if entries[index + 1]:find('"reason":"its inherited record', 1, true) then
            redis.call('HDEL', altered, entries[index])
        end
    end
end

local function migrate_target(target)
    local state = prefix .. target .. ':state'
    rename_field(state, 'seeded', 'has_listing')
    rename_field(state, 'rival', 'has_other_writer')
    rename_field(state, 'obstacle', 'standby_reason')
    merge_findings(state)
    rename_key(prefix .. target .. ':doubted', prefix .. target .. ':protected')
    drop_inherited(prefix .. target .. ':altered')
end

-- As `dump_text` writes it.
local function stored_text(text)
    if type(text) == 'string' then
        return text
    end
    local form = '\30{"code": "%s", "cluster": null, "target": null, "values": %s}'
    return form:format(text.code, cjson.encode(text.values))
end

-- Format 2 had three sets of addresses, and two places for the cause of a kind.
local function merge_holds(target)
    local own = prefix .. target .. ':'
    local report = cjson.decode(redis.call('HGET', own .. 'state', 'report') or '{}')
    local function store(address, hold, code)
        local kind = address:match('^[^/]*')
        local cause = redis.call('HGET', prefix .. 'decisions', 'why:' .. kind) or (report.held_because or {})[kind]
        hold.cause = stored_text(cause or {code = code, values = {}})
        hold.since = tonumber(redis.call('HGET', meta, 'seen_at')) or 1
        redis.call('HSET', own .. 'holds', address, cjson.encode(hold))
    end
    for _, address in ipairs(redis.call('SMEMBERS', own .. 'held-replacements')) do
        store(address, {replaces = true}, 'would-be-replaced')
    end
    local holds = {}
    for _, address in ipairs(redis.call('SMEMBERS', own .. 'held')) do
        holds[address] = {}
    end
    for _, key in ipairs(redis.call('SMEMBERS', prefix .. 'missing')) do
        local address = redis.call('HGET', own .. 'moved', key) or key
        local hold = holds[address] or redis.call('HEXISTS', own .. 'written', address) == 1 and {}
        if hold and address == key then
            hold.own = true
        elseif hold then
            hold.keys = {key, unpack(hold.keys or {})}
        end
        holds[address] = hold or nil
    end
    for address, hold in pairs(holds) do
        store(address, hold, 'guard-holds')
    end
end

-- A separate ledger has the lease, and the broker only the time at which its pointer was renewed.
local function is_led()
    local led_at = tonumber(redis.call('HGET', meta, 'led_at')) or 0
    return redis.call('EXISTS', prefix .. 'watcher') == 1 or redis.call('TIME')[1] * 1000 - led_at < LEASE_MS
end

local format, epoch, described, targets = unpack(redis.call('HMGET', meta, 'format', 'epoch', 'described', 'targets'))
local is_first = format == '1' or format == 'moved' or format == '1-to-2'
if not (is_first or format == '2' or format == '2-to-3') then
    return
elseif ARGV[1] == 'command' and not format:find('-to-', 1, true) and is_led() then
    return 1
end
redis.call('HSET', meta, 'format', is_first and '1-to-2' or '2-to-3')
-- The old watcher can publish no more, so a new one need not wait for its lease.
redis.call('DEL', prefix .. 'watcher')

-- The first release noted neither its targets, which were among these three, nor its settings.
targets = {'storage', 'cmdb', 'dns', unpack(cjson.decode(targets or '[]'))}
if is_first then
    for _, target in ipairs(targets) do
        migrate_target(target)
    end
    if described and described ~= epoch then
        redis.call('HDEL', meta, 'view', 'kinds', 'selection')
    end
    redis.call('HDEL', meta, 'described', 'arriving')
    if epoch and redis.call('HEXISTS', meta, 'view') == 0 then
        redis.call('UNLINK', prefix .. 'unconfirmed')
        redis.call('HSET', meta, 'awaits_snapshot', 1)
    end
    rename_field(meta, 'sweepers', 'upstream_watchers')
    rename_field(meta, 'home', 'generation')
    rename_key(prefix .. 'events', prefix .. 'changes')
end

for _, target in ipairs(targets) do
    merge_holds(target)
end
for _, key in ipairs(redis.call('SMEMBERS', prefix .. 'missing')) do
    redis.call('HDEL', prefix .. 'objects', key)
end
for _, target in ipairs(targets) do
    redis.call('UNLINK', prefix .. target .. ':held', prefix .. target .. ':held-replacements')
end
redis.call('UNLINK', prefix .. 'missing')
for _, field in ipairs(redis.call('HKEYS', prefix .. 'decisions')) do
    if field:find('^why:') then
        redis.call('HDEL', prefix .. 'decisions', field)
    end
end

redis.call('HSET', meta, 'format', '3')
