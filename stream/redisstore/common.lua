-- The beginning of each script. None has a shebang line, since with one a full
-- server would refuse even to recognise a repeated append.

local call = redis.call

-- The index keeps several lists in one sorted set, because a cluster refuses a
-- script that names a missing key while its slot migrates. A member's score is
-- an offset, plus the base of its list.
local PAGES, RUNS, TIMES, MARKS, FENCES, LIST = 1e15, 2e15, 3e15, 4e15, 5e15, 1e15

-- The field or member that holds the place of a key: see reserve.lua.
local VACANT = 'vacant'

-- Lua's own conversion turns to exponents at 10^14.
local format = string.format
local function decimal(n) return format('%d', n) end

local function list_of_marks(epoch) return epoch == '1' and MARKS or FENCES end

local function milliseconds()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- The deadline '0' means never.
local function expire(keys, deadline)
  for _, key in ipairs(keys) do
    if deadline == '0' then call('PERSIST', key) else call('PEXPIREAT', key, deadline) end
  end
end

local function make_empty_log(key)
  call('XGROUP', 'CREATE', key, VACANT, '$', 'MKSTREAM')
  call('XGROUP', 'DESTROY', key, VACANT)
end

