-- Turns a stream of format 1, which the caller has found whole, into format 2.
-- Its records stay as they are.

local meta, index, producers, pages, times = unpack(KEYS)
if call('HGET', meta, 'format') ~= '1' then return 0 end

-- A full server refuses this write, or else lets the rest through.
call('HSET', meta, 'tag', '0')
call('DEL', index)

local function move(key, prefix, list_of)
  local members = call('ZRANGE', key, 0, -1, 'WITHSCORES')
  for i = 1, #members, 2 do
    local member = prefix .. members[i]
    call('ZADD', index, decimal(list_of(member) + members[i + 1]), member)
  end
  call('DEL', key)
end

move(pages, 'page:', function() return PAGES end)
move(times, 'time:', function() return TIMES end)
move(producers, 'mark:', function(field)
  return list_of_marks(string.match(call('HGET', meta, field) or '', '^%d+'))
end)

local expires = math.max(call('PEXPIRETIME', meta), 0)
if expires > 0 then call('PEXPIREAT', index, decimal(expires)) end
call('HDEL', meta, 'producers')
call('HSET', meta, 'format', '2', 'indexed', call('ZCARD', index), 'expires', decimal(expires))
return 0
