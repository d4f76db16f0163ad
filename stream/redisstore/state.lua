-- The beginning of both scripts. They have no shebang line, since with one a
-- full server would refuse even to recognise a repeated append.

local FORMAT = '1'
local log, meta, producers, pages, times = unpack(KEYS)
local KINDS = {'stream', 'hash', 'zset', 'zset', 'zset'}
local COUNTERS = {'first', 'last', 'sealed', 'entries', 'producers', 'forgotten', 'unpaged'}

-- Lua's own conversion turns to exponents at 10^14.
local function decimal(n) return string.format('%d', n) end

local function entry_id(offset) return string.format('0-%d', offset) end

local function unreadable(...) return {'unreadable', string.format(...)} end

local function lost(...) return {'lost', string.format(...)} end

-- A consumer group may have made an empty log ahead of the first append.
local function check_vacant(kinds)
  for _, key in ipairs(KEYS) do
    if kinds[key] ~= 'none' and (key ~= log or redis.call('XLEN', log) > 0) then
      return unreadable('%s has data but %s is missing: it was deleted or evicted, or the data is something else', key, meta)
    end
  end
end

local function check_whole(state)
  local foreign = redis.call('XRANGE', log, entry_id(state.last + 1), '+', 'COUNT', 1)[1]
  if foreign then
    return unreadable('%s has the foreign entry %s', log, foreign[1])
  end
  local entries = redis.call('XLEN', log)
  if entries ~= state.entries then
    return lost('%s has %d entries and should have %d: it was deleted, evicted or trimmed by something else', log, entries, state.entries)
  end
  if redis.call('ZCARD', producers) ~= state.producers then
    return lost('%s was deleted, evicted or changed by something else', producers)
  end
end

-- Returns the stream's state, or nil if there is no stream, and a reply if its
-- keys are not as an append left them.
local function load_state()
  local kinds = {}
  for _, key in ipairs(KEYS) do kinds[key] = redis.call('TYPE', key).ok end

  -- The version comes first, as another format may use the other keys differently.
  local fields = kinds[meta] == 'hash' and redis.call('HMGET', meta, 'format', 'id', 'layout', unpack(COUNTERS))
  if fields and not fields[1] then
    return nil, unreadable('%s holds something else: a hash with no format version', meta)
  elseif fields and fields[1] ~= FORMAT then
    return nil, unreadable('%s is in format version %s, and this release reads version %s', log, fields[1], FORMAT)
  end
  for i, key in ipairs(KEYS) do
    if kinds[key] ~= 'none' and kinds[key] ~= KINDS[i] then
      return nil, unreadable('%s holds something else: a %s, not a %s', key, kinds[key], KINDS[i])
    end
  end
  if not fields then return nil, check_vacant(kinds) end

  local state = {id = fields[2], layout = fields[3]}
  if not state.id or state.layout ~= 'plain' and state.layout ~= 'packed' then
    return nil, unreadable('%s has a damaged id or layout', meta)
  end
  for i, name in ipairs(COUNTERS) do
    state[name] = tonumber(string.match(fields[3 + i] or '', '^%d+$'))
    if not state[name] then return nil, unreadable('%s has a damaged field %s', meta, name) end
  end
  return state, check_whole(state)
end

