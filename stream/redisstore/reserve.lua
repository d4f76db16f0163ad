-- Makes one key of a stream, of the type ARGV[1], unless it exists. While a slot
-- migrates, that is the only way to make a key that an append can then name.

local LIFE = 60000
local key, kind = KEYS[1], ARGV[1]

if call('TYPE', key).ok == 'none' then
  if kind == 'stream' then
    make_empty_log(key)
  elseif kind == 'hash' then
    call('HSET', key, VACANT, '')
  else
    call('ZADD', key, 0, VACANT)
  end
  expire(KEYS, decimal(milliseconds() + LIFE))
end
return 0
