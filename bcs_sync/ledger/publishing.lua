-- What the leader tells of its source: changes, held deletions and snapshots.

local CHANGES_KEPT = 10000
local MAY_REPLACE_ITSELF = 1
-- In each shard. More would be a backlog of their own.
local EXPRESS_KEYS = 100
-- Beyond one for each object.
local SPARE_TOMBSTONES = 10000

local function shard_in(target, change)
    return args.only_shard[target] or change.shard
end

local function log_change(key, action)
    redis.call('XADD', at('changes'), 'MAXLEN', '~', CHANGES_KEPT, '*', 'key', key, 'action', action)
end

local function resize(key, by)
    redis.call('HINCRBY', at('sizes'), key:match('^[^/]*'), by)
end

-- True if the ledger had it.
local function drop_object(key)
    local existed = redis.call('HDEL', at('objects'), key) == 1
    if existed then
        resize(key, -1)
    end
    return existed
end

-- With no worker, or a dead target, objects that come and go must leave nothing behind.
local function leaves_no_trace(target, change)
    local function has(part)
        return redis.call('HEXISTS', at(target, part), change.key) == 1
    end
    local is_taken = redis.call('ZSCORE', at(target, 'taken', shard_in(target, change)), change.key)
    if is_taken or has('written') or has('moved') or has('claims') or has('late') then
        return false
    end
    -- Before the first listing it is unknown whether there is a record. Past the limit, a plan must find out.
    return state(target, 'has_listing')
        or redis.call('SCARD', at(target, 'tombstones')) >= redis.call('HLEN', at('objects')) + SPARE_TOMBSTONES
end

local function unqueue(target, change)
    redis.call('ZREM', at(target, 'pending', shard_in(target, change)), change.key)
    redis.call('ZREM', at(target, 'parked', shard_in(target, change)), change.key)
    redis.call('HDEL', at(target, 'failed'), change.key)
    redis.call('ZREM', at(target, 'overdue'), change.key)
    redis.call('HDEL', at(target, 'permits'), change.key)
    redis.call('SREM', at(target, 'tombstones'), change.key)
end

-- Set by `publish`, which adds to none of these. `of_target` has such functions for each target.
local drop_unconfirmed
local of_target = {}

local function publish_deletion(change)
    drop_unconfirmed(change.key)
    if drop_object(change.key) then
        log_change(change.key, 'delete')
    end
    for _, target in ipairs(change.targets) do
        -- To hear again that a missing object is gone releases nothing.
        local is_held = of_target[target].is_held(change.key)
        if not is_held or is_replacement_held(target, change.key) and end_hold(target, change.key, 'deleted') then
            if leaves_no_trace(target, change) then
                unqueue(target, change)
            else
                set_tombstone(target, shard_in(target, change), change.key)
            end
        end
    end
    return true
end

-- For the history: of each content, the bytes that it replaced, or one of these.
local replaced, IS_SAME, IS_NEW = {}, 0, 1

local function publish_content(change, content)
    local returned = drop_unconfirmed(change.key)
    local before = redis.call('HGET', at('objects'), change.key)
    if args.tells_replaced then
        table.insert(replaced, (returned or not before) and IS_NEW or before == content and IS_SAME or before)
    end
    if before == content and not returned then
        return false
    end
    redis.call('HSET', at('objects'), change.key, content)
    if not before then
        resize(change.key, 1)
    end
    log_change(change.key, before and 'update' or 'create')
    for _, target in ipairs(change.targets) do
        redis.call('SREM', at(target, 'tombstones'), change.key)
        local is_held = of_target[target].is_held(change.key)
        if is_held then
            note_return(target, change.key, change.key)
        end
        -- A change that is seen as it happens needs no approval, just as such a deletion needs none.
        if of_target[target].is_planned and not (is_held and is_replacement_held(target, change.key)) then
            redis.call('HSETNX', at(target, 'permits'), change.key, MAY_REPLACE_ITSELF)
        end
        mark(target, shard_in(target, change), change.key)
    end
    return true
end

local function let_overtake(target, change)
    local shard = shard_in(target, change)
    -- Where the order matters, a new record may need one that waits before it.
    local needs_order = args.only_shard[target] and redis.call('HEXISTS', at(target, 'written'), change.key) == 0
    if not needs_order and (redis.call('ZRANK', at(target, 'pending', shard), change.key) or 0) > 0 then
        redis.call('ZADD', at(target, 'express', shard), 'NX', now, change.key)
        redis.call('ZREMRANGEBYRANK', at(target, 'express', shard), 0, -EXPRESS_KEYS - 1)
    end
end

-- ARGV[2 + i] holds the bytes of the i-th change. Returns the shards to wake.
operations.publish = leading(function()
    local wake, considered = {}, {}
    drop_unconfirmed = unless_empty('SREM', at('unconfirmed'))
    for _, target in ipairs(args.targets) do
        considered[target] = {}
        of_target[target] = {
            is_planned = is_planned(target),
            is_held = unless_empty('HEXISTS', at(target, 'holds')),
            drop_protected = unless_empty('SREM', at(target, 'protected')),
        }
    end
    for index, change in ipairs(args.changes) do
        local publish = change.deleted and publish_deletion or publish_content
        if publish(change, ARGV[2 + index]) then
            for _, target in ipairs(change.targets) do
                if of_target[target].drop_protected(change.key) then
                    want_plan(target, now)
                end
                if change.express then
                    let_overtake(target, change)
                end
                local shard = shard_in(target, change)
                if not considered[target][shard] and claim_wake(target, shard) then
                    table.insert(wake, {target = target, shard = shard})
                end
                considered[target][shard] = true
            end
        end
    end
    return by_name({wake = rows(wake), replaced = replaced})
end)

function operations.present()
    local found = {}
    for _, key in ipairs(args.keys) do
        if is_present(key) then
            table.insert(found, key)
        end
    end
    return found
end

operations.set_sizes = leading(function()
    redis.call('DEL', at('sizes'))
    for kind, size in pairs(args.sizes) do
        redis.call('HSET', at('sizes'), kind, size)
    end
end)

function operations.window()
    return {now, redis.call('HGETALL', at('sizes')), decision('window') or '{}'}
end

operations.set_window = leading(function()
    redis.call('HSET', at('decisions'), 'window', ARGV[3])
end)

local function hold_record(target, change)
    local moved_to = redis.call('HGET', at(target, 'moved'), change.key)
    local address = moved_to or change.key
    local hold = hold_on(target, address)
    local is_new = not hold or hold.replaces
    hold = is_new and {cause = change.cause} or hold
    if moved_to then
        hold.keys = {change.key, unpack(hold.keys or {})}
    else
        hold.own = true
    end
    local save = is_new and start_hold or store_hold
    save(target, address, hold)
end

-- The objects leave the ledger, but set no tombstone.
operations.hold = leading(function()
    local holding = {}
    for _, change in ipairs(args.changes) do
        redis.call('SREM', at('unconfirmed'), change.key)
        for _, target in ipairs(drop_object(change.key) and change.targets or {}) do
            if leaves_no_trace(target, change) then
                unqueue(target, change)
            else
                hold_record(target, change)
                holding[target] = true
            end
        end
    end
    for target in pairs(holding) do
        redis.call('HSET', at(target, 'state'), 'held_at', now)
        want_plan_after(target, now + 1)
    end
end)

-- Returns the identity that is trusted. That is the first one, unless the settings pin one or a target's records object.
operations.identify = leading(function()
    if args.pinned and args.pinned ~= decision('identity') then
        redis.call('HSET', at('decisions'), 'identity', args.pinned, 'trusted_at', now)
        redis.call('HDEL', at('decisions'), 'unverified')
    elseif args.identity ~= '' then
        redis.call('HSETNX', at('decisions'), 'identity', args.identity)
    end
    local trusted = decision('identity')
    if trusted == args.identity then
        redis.call('HDEL', at('decisions'), 'answering')
    else
        redis.call('HSET', at('decisions'), 'answering', args.identity)
        if args.identity ~= '' then
            redis.call('HSET', at('meta'), 'awaits_snapshot', 1)
        end
    end
    return by_name({trusted = trusted, identity = verified_identity()})
end)

-- Of a deletion that can no longer be confirmed, a later plan must find out again.
operations.mark_unconfirmed = leading(function()
    for _, key in ipairs(args.keys) do
        if redis.call('HEXISTS', at('objects'), key) == 1 then
            redis.call('SADD', at('unconfirmed'), key)
        else
            for _, target in ipairs(args.targets) do
                redis.call('SREM', at(target, 'tombstones'), key)
            end
        end
    end
end)

-- For objects of a kind that is no longer read.
operations.forget = leading(function()
    for _, key in ipairs(args.keys) do
        drop_object(key)
    end
    redis.call('SREM', at('unconfirmed'), unpack(args.keys))
end)

operations.finish_snapshot = leading(function()
    redis.call('HSET', at('meta'), 'coverage', args.coverage, 'snapshot_began', args.began, 'server', server_id())
    redis.call('HDEL', at('meta'), 'source_error', 'awaits_snapshot')
    if args.error then
        redis.call('HSET', at('meta'), 'source_error', args.error)
    end
    for _, target in ipairs(args.replan and args.planned or {}) do
        want_plan(target, now)
    end
end)

operations.lose_source = leading(function()
    redis.call('HSET', at('meta'), 'source_error', args.reason, 'seen_at', now)
    redis.call('HDEL', at('meta'), 'coverage')
    return tonumber(meta('snapshot_wanted')) or 0
end)

operations.rewrite = leading(for_each_key(function(address, shard)
    if forget_digest(args.target, shard, address) then
        mark(args.target, shard, address)
    end
end))
