-- Appends records to a stream, or seals it. Redis rolls nothing back, so every
-- check comes before the first write. That write is one which a full server
-- refuses, and once it is in, the server lets the rest through.

local MAX_PRODUCERS = 4096
local PAGE_BYTES = 1048576
local TICKS_PER_AGE = 100

local layout, new_id, producer, epoch, sequence, digest = unpack(ARGV, 1, 6)
local previous, not_before, size = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local max_records, max_age, idle_expiry = tonumber(ARGV[10]), tonumber(ARGV[11]), tonumber(ARGV[12])
local FIRST_VALUE = 13
local seal = #ARGV < FIRST_VALUE
local mark_field = 'mark:' .. producer

-- Epochs and sequences stay strings, as Lua's numbers have only 53 bits.
local function below(a, b) return #a < #b or #a == #b and a < b end

-- Mirrors Append.Admit, which words the refusals.
local function admit(state, mark)
  if mark then
    if below(epoch, mark.epoch) or epoch == mark.epoch and below(sequence, mark.sequence) then
      return 'refuse'
    elseif epoch == mark.epoch and sequence == mark.sequence then
      return digest == mark.digest and 'repeat' or 'refuse'
    elseif previous > tonumber(mark.last) or previous > 0 and epoch ~= mark.epoch then
      return 'refuse'
    end
  elseif previous > state.forgotten or not_before > 0 and not_before <= state.forgotten then
    return 'refuse'
  end
  return (previous > state.last or state.sealed == 1) and 'refuse' or 'write'
end

-- Returns a reply if nothing could be written.
local function write_entries(state)
  local is_packed = layout == 'packed'
  local field = is_packed and 'pack' or 'data'
  local count = is_packed and tonumber(ARGV[FIRST_VALUE]) or 1
  local at = is_packed and FIRST_VALUE + 1 or FIRST_VALUE

  -- Only a write shows that a foreign entry, since deleted, has moved the ids on.
  local added = redis.pcall('XADD', log, entry_id(state.last + count), field, ARGV[at])
  if type(added) == 'table' then
    return string.find(added.err, 'equal or smaller') and unreadable('%s has had a foreign entry', log) or added
  end

  local call, args, key = redis.call, ARGV, log
  if is_packed then
    for i = at + 1, #args, 2 do
      count = count + args[i]
      call('XADD', key, entry_id(state.last + count), field, args[i + 1])
    end
  else
    for i = at + 1, #args do call('XADD', key, '0-*', field, args[i]) end
    count = #args - at + 1
  end
  state.last = state.last + count
end

local function remember(state)
  redis.call('HSET', meta, mark_field, table.concat({epoch, sequence, decimal(state.last), digest}, ' '))
  state.producers = state.producers + redis.call('ZADD', producers, decimal(state.last), producer)
  if state.producers > MAX_PRODUCERS then
    local oldest = redis.call('ZPOPMIN', producers)
    redis.call('HDEL', meta, 'mark:' .. oldest[1])
    state.producers, state.forgotten = state.producers - 1, tonumber(oldest[2])
  end
end

-- No read passes a page's end, which bounds its size.
local function end_full_page(state)
  state.unpaged = state.unpaged + size
  if state.unpaged >= PAGE_BYTES then
    redis.call('ZADD', pages, decimal(state.last), decimal(state.last))
    state.unpaged = 0
  end
end

-- Returns the highest offset that has outlived max_age, or 0. Times are rounded
-- up to ticks, so that the index stays small.
local function age(state, now)
  if not seal then
    local tick = math.ceil(max_age / TICKS_PER_AGE)
    redis.call('ZADD', times, decimal(state.last), decimal(now - now % tick + tick))
  end
  local aged = 0
  while true do
    local oldest = redis.call('ZRANGE', times, 0, 0, 'WITHSCORES')
    if not oldest[1] or (tonumber(oldest[1]) or 0) + max_age > now then return aged end
    redis.call('ZREM', times, oldest[1])
    aged = tonumber(oldest[2])
  end
end

local function trim(state, now)
  local first = state.first
  if max_records > 0 then first = math.max(first, state.last - max_records + 1) end
  if max_age > 0 then first = math.max(first, age(state, now) + 1) end
  if first > state.first then
    state.first = first
    redis.call('XTRIM', log, 'MINID', entry_id(first))
    redis.call('ZREMRANGEBYSCORE', pages, '-inf', decimal(first - 1))
  end
end

local function save(state)
  state.entries = redis.call('XLEN', log)
  local fields = {'format', FORMAT, 'id', state.id, 'layout', state.layout}
  for _, name in ipairs(COUNTERS) do
    fields[#fields + 1] = name
    fields[#fields + 1] = decimal(state[name])
  end
  redis.call('HSET', meta, unpack(fields))
end

-- All keys share one deadline, so that none outlives another.
local function set_expiry(now)
  if idle_expiry > 0 then
    for _, key in ipairs(KEYS) do redis.call('PEXPIREAT', key, decimal(now + idle_expiry)) end
  elseif redis.call('PERSIST', meta) == 1 then
    for _, key in ipairs(KEYS) do redis.call('PERSIST', key) end
  end
end

local function milliseconds()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local state, fault = load_state()
if fault then return fault end
state = state or {id = new_id, layout = layout, first = 1, last = 0, sealed = 0, producers = 0, forgotten = 0, unpaged = 0}

local mark
local stored = redis.call('HGET', meta, mark_field)
if stored then
  mark = {}
  mark.epoch, mark.sequence, mark.last, mark.digest = string.match(stored, '^(%d+) (%d+) (%d+) (%d+)$')
  if not mark.epoch then return unreadable('%s has a damaged mark', meta) end
end

local verdict = admit(state, mark)
if verdict == 'repeat' then
  return {'written', mark.last}
elseif verdict == 'refuse' then
  return {'refused', string.format('%d %d %d %s', state.last, state.sealed, state.forgotten, stored or '0 0 0 0')}
elseif seal then
  state.sealed = 1
elseif layout ~= state.layout then
  return {'layout', state.layout}
else
  fault = write_entries(state)
  if fault then return fault end
end

remember(state)
end_full_page(state)
local now = milliseconds()
trim(state, now)
save(state)
set_expiry(now)
redis.pcall('PUBLISH', log, '') -- followers also poll, so an ACL may forbid this
return {'written', decimal(state.last)}
