-- Turns a stream of format 1, which the caller has found whole, into format 2.
-- Its records stay as they are. ARGV[1] is the idle expiry, as for an append.

local log, meta, index, producers, pages, times = unpack(KEYS)
if call('HGET', meta, 'format') ~= '1' then return 0 end

-- A full server refuses this write, or else lets the rest through.
call('HSET', meta, 'tag', '0')
call('ZREM', index, VACANT)

local function move(key, prefix, list_of)
  local members = call('ZRANGE', key, 0, -1, 'WITHSCORES')
  for i = 1, #members, 2 do
    local member = prefix .. members[i]
    call('ZADD', index, decimal(list_of(member) + members[i + 1]), member)
  end
  call('ZREMRANGEBYRANK', key, 0, -1)
end

move(pages, 'page:', function() return PAGES end)
move(times, 'time:', function() return TIMES end)
move(producers, 'mark:', function(field)
  return list_of_marks(string.match(call('HGET', meta, field) or '', '^%d+'))
end)

local expires = ARGV[1] == '0' and '0' or decimal(milliseconds() + ARGV[1])
expire({log, meta, index}, expires)
call('HDEL', meta, 'producers')
call('HSET', meta, 'format', '2', 'indexed', call('ZCARD', index), 'expires', expires)
return 0
