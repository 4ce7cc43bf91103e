-- A sync task's operations, all on args.target and args.shard.

local PROBE_MS = 1000
-- A target that asks for a permit which no plan gives must not bring on plans for ever.
local PLANS_FOR_A_PERMIT = 3

local target, shard = args.target, args.shard
local lease, written = at(target, 'lease', shard), at(target, 'written')
local pending, taken, parked = at(target, 'pending', shard), at(target, 'taken', shard), at(target, 'parked', shard)
local overdue, rewrites = at(target, 'overdue'), at(target, 'rewrites')

local leased = under_lease(lease, 'fenced-lease')

-- Returns whether the target is down.
function operations.acquire()
    local shards = tonumber(meta('shards'))
    if shards and shards ~= args.shards then
        return fenced('fenced-worker-shards', { shards = shards, own = args.shards })
    end
    redis.call('DEL', at(target, 'woken', shard))
    local reason = not shards and 'fenced-unlisted' or why_not_write(target)
    if reason then
        return fenced(reason)
    end
    if not passed(state(target, 'probe_at')) then
        return fenced('fenced-target-down')
    end
    if not redis.call('SET', lease, args.token, 'NX', 'PX', args.lease_ms) then
        return fenced('fenced-shard-taken')
    end
    take_back(target, shard)
    local down = state(target, 'down') ~= false
    if down then
        redis.call('HSET', at(target, 'state'), 'probe_at', now + PROBE_MS)
    end
    return down
end

-- Returns why no request may begin now, if so.
operations.renew = leased(function()
    return why_not_write(target)
end)

function operations.release()
    if redis.call('GET', lease) == args.token then
        redis.call('DEL', lease)
    end
    return claim_wake(target, shard)
end

local function candidates(address)
    return cjson.decode(redis.call('HGET', at(target, 'claims'), address) or '[]')
end

-- How many keys to take, and whether they give way.
local function next_size()
    local is_shared = args.is_shared or not args.is_separate and has_other_writer(target)
    local backlog = is_shared and redis.call('ZCOUNT', pending, '-inf', now) or 0
    if backlog <= args.share then
        return args.limit, false
    end
    -- A small rest goes along, since it would cost a task of its own.
    return backlog < 3 * args.share and math.min(backlog, args.limit) or args.share, true
end

local function with_winner(address, keys)
    local winner = args.winning_kind and address:gsub('^[^/]*', args.winning_kind)
    if winner and winner ~= address then
        table.insert(keys, winner)
    end
    return keys
end

-- Keys by turns with their times. Up to half of them, rounded up, have overtaken the rest.
local function next_due(limit)
    local due, is_chosen = {}, {}
    local function choose(key, time)
        if time and tonumber(time) <= now and not is_chosen[key] and #due < 2 * limit then
            is_chosen[key] = true
            table.insert(due, key)
            table.insert(due, time)
        end
    end
    local express = at(target, 'express', shard)
    for _, key in ipairs(redis.call('ZRANGE', express, 0, math.ceil(limit / 2) - 1)) do
        redis.call('ZREM', express, key)
        choose(key, redis.call('ZSCORE', pending, key))
    end
    local oldest = redis.call('ZRANGE', pending, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit, 'WITHSCORES')
    for index = 1, #oldest, 2 do
        choose(oldest[index], oldest[index + 1])
    end
    return due
end

-- Of an object, once it is decompressed. A zstd frame's header says it (RFC 8878, section 3.1.1.1).
local function full_size(stored)
    if stored:sub(1, 4) ~= '\40\181\47\253' then
        return #stored
    end
    local descriptor = stored:byte(5)
    local width, has_window = 2 ^ math.floor(descriptor / 64), descriptor % 64 < 32
    return struct.unpack('<I' .. width, stored, has_window and 7 or 6) + (width == 2 and 256 or 0)
end

operations.take = leased(function()
    if why_not_write(target) then
        return by_name({now = now, items = {}})
    end
    for _, key in ipairs(redis.call('ZRANGE', parked, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.limit)) do
        mark(target, shard, key)
    end
    local limit, gives_way = next_size()
    local due, items, bytes = next_due(limit), {}, 0
    local objects, has_unconfirmed = at('objects'), exists(at('unconfirmed'))
    local has_tombstone = unless_empty('SISMEMBER', at(target, 'tombstones'))
    local claims_on, move_of = unless_empty('HGET', at(target, 'claims')), unless_empty('HGET', at(target, 'moved'))
    local failure_of, permit_of = unless_empty('HGET', at(target, 'failed')), unless_empty('HGET', at(target, 'permits'))
    for index = 1, #due, 2 do
        if bytes >= args.enough_bytes then
            break
        end
        local key = due[index]
        local content = redis.call('HGET', objects, key)
        bytes = bytes + full_size(content or '')
        redis.call('ZREM', pending, key)
        redis.call('ZADD', taken, due[index + 1], key)
        local others, claims = {}, claims_on(key)
        local held = claims and (hold_on(target, key) or {}).keys or {}
        if has_unconfirmed and is_unconfirmed(key) then
            table.insert(held, key)
        end
        for _, other in ipairs(claims and with_winner(key, cjson.decode(claims)) or {}) do
            table.insert(others, {key = other, content = redis.call('HGET', objects, other)})
            if is_unconfirmed(other) then
                table.insert(held, other)
            end
        end
        table.insert(items, {
            key = key,
            content = content,
            tombstone = has_tombstone(key),
            written = redis.call('HGET', written, key),
            moved_to = move_of(key),
            failure = failure_of(key),
            candidates = #others > 0 and rows(others),
            missing = held,
            permit = tonumber(permit_of(key)) or 0,
        })
    end
    return by_name({
        now = now,
        items = rows(items),
        context = state(target, 'context'),
        coverage = source_is_followed() and meta('coverage'),
        is_planned = is_planned(target) and not state(target, 'held_at'),
        gives_way = gives_way,
    })
end)

local function set_claim(address, key, claimed)
    local keys = claimed and {key} or {}
    local is_contested = redis.call('HEXISTS', at('objects'), address) == 1
        and redis.call('HEXISTS', at(target, 'moved'), address) == 0
    for _, other in ipairs(candidates(address)) do
        if other ~= key then
            table.insert(keys, other)
            is_contested = is_contested or other:match('/.*') ~= key:match('/.*')
        end
    end
    if is_contested and #keys ~= #candidates(address) then
        want_plan_after(target, now) -- it is the plan that reports two objects with one name
    end
    if #keys > 0 then
        redis.call('HSET', at(target, 'claims'), address, cjson.encode(keys))
    else
        redis.call('HDEL', at(target, 'claims'), address)
    end
end

-- The object args.key gives up the address args.old and asks for args.new; either may be absent.
operations.redirect = leased(function()
    if args.old then
        redis.call('HDEL', at(target, 'moved'), args.key)
        set_claim(args.old.key, args.key, false)
        if is_present(args.key) then
            note_return(target, args.old.key, args.key)
        end
        local hold = hold_on(target, args.old.key)
        local tell = args.source_confirmed and not hold and set_tombstone or mark
        tell(target, args.old.shard, args.old.key)
    end
    if args.new then
        redis.call('HSET', at(target, 'moved'), args.key, args.new.key)
        set_claim(args.new.key, args.key, true)
        if is_present(args.key) then
            note_return(target, args.new.key, args.key)
        end
        mark(target, args.new.shard, args.new.key, redis.call('ZSCORE', taken, args.key))
        if args.leaves_record then
            want_plan(target, now)
        end
    end
end)

-- Returns why they may not begin, if so.
operations.begin_writes = leased(function()
    local reason = why_not_write(target)
    if reason then
        return reason
    end
    if not args.is_separate then
        note_writer(target)
    end
    for _, address in ipairs(args.addresses) do
        set_written(target, address, IN_FLIGHT)
    end
end)

-- Set by `settle`. A batch has each key once, so what one key adds is nothing to another.
local first_due_of, late_until_of, drop_rewrite, drop_alteration, drop_failure, drop_tombstone, drop_permit
local has_written = false

-- Returns how long the key's oldest change has waited, once it needs no more work.
local function end_wait(result, due)
    local key = result.key
    if result.failure or result.delay then
        redis.call('ZADD', overdue, 'LT', due, key)
        return nil
    elseif not result.done then
        return nil
    end
    local first_due = tonumber(first_due_of(key))
    if first_due then
        redis.call('ZREM', overdue, key)
    end
    if drop_rewrite(key) then
        return nil
    end
    return now - math.min(due, first_due or due)
end

-- Returns the delay of the change that the target has confirmed, if any.
local function settle(result)
    local key = result.key
    local due = redis.call('ZSCORE', taken, key)
    local waited = end_wait(result, tonumber(due) or now)
    local marked_again = redis.call('ZSCORE', pending, key)
    redis.call('ZREM', taken, key)

    -- Anything but IN_FLIGHT means that this write was never begun, or its outcome was marked unknown meanwhile.
    local was_in_flight = redis.call('HGET', written, key) == IN_FLIGHT
    if result.forget then
        drop_written(target, key)
    elseif was_in_flight and result.needs_permit then
        set_written(target, key, result.digest or UNKNOWN)
        if is_replacement_held(target, key) then
            result.failure = nil
        elseif cjson.decode(result.failure).attempts <= PLANS_FOR_A_PERMIT then
            want_plan_after(target, now)
        end
    elseif was_in_flight then
        set_written(target, key, not result.done and UNKNOWN or result.digest)
        if result.altered then
            redis.call('HSET', at(target, 'altered'), key, result.altered)
        elseif result.done then
            drop_alteration(key)
        end
        has_written = has_written or result.done
        if result.digest then
            redis.call('HSET', at(target, 'written_at'), key, now)
        end
    end
    if result.may_land_late then
        mark_outcome_unknown(target, key)
    end

    if result.failure then
        redis.call('HSET', at(target, 'failed'), key, result.failure)
    elseif result.done then
        drop_failure(key)
    end

    if result.done then
        local late = late_until_of(key)
        if late then
            redis.call('HDEL', at(target, 'late'), key)
            want_plan_after(target, tonumber(late))
        end
        if not marked_again then
            drop_tombstone(key)
            drop_permit(key)
        end
    elseif not result.delay then
        mark(target, shard, key, due)
    elseif not result.park then
        mark(target, shard, key, now + result.delay)
    elseif not marked_again then
        redis.call('ZADD', parked, now + result.delay, key)
    end
    return was_in_flight and not result.forget and waited or nil
end

-- Returns the delays.
operations.settle = leased(function()
    first_due_of, late_until_of = unless_empty('ZSCORE', overdue), unless_empty('HGET', at(target, 'late'))
    drop_rewrite, drop_tombstone = unless_empty('SREM', rewrites), unless_empty('SREM', at(target, 'tombstones'))
    drop_alteration = unless_empty('HDEL', at(target, 'altered'))
    drop_failure, drop_permit = unless_empty('HDEL', at(target, 'failed')), unless_empty('HDEL', at(target, 'permits'))
    local delays = {}
    for _, result in ipairs(args.results) do
        delays[#delays + 1] = settle(result)
    end
    if has_written then
        redis.call('HSET', at(target, 'state'), 'written_at', now)
    end
    for name, amount in pairs(args.counts) do
        redis.call('HINCRBYFLOAT', at(target, 'counts'), name, amount)
    end
    return delays
end)

-- Needs no lease: a worker that lost it mid-write may have overwritten its successor.
function operations.mark_outcome_unknown()
    for _, address in ipairs(args.addresses) do
        mark_outcome_unknown(target, address.key)
        if tonumber(meta('shards')) == args.shards then
            mark(target, address.shard, address.key)
        end
    end
    want_plan(target, now)
end

function operations.want_plan()
    want_plan_after(target, now)
end

function operations.set_down()
    if args.reason then
        redis.call('HSET', at(target, 'state'), 'down', args.reason, 'probe_at', now + PROBE_MS)
    else
        redis.call('HDEL', at(target, 'state'), 'down', 'probe_at')
    end
end
