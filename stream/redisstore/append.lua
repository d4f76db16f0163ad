-- Makes one append, and returns the offset of its last record or a list that
-- says why not. Redis rolls nothing back, so every check comes before the first
-- write. That write is one which a full server refuses, and once it is in, the
-- server lets the rest through.
--
-- A writer that follows on from itself needs five calls beside its XADDs.

local MAX_MARKS, PAGE_BYTES = 4096, 1048576
local TICKS = 100 -- in MaxAge, and in IdleExpiry
local FAR_AWAY = '9000000000000000'

local log, meta, index = KEYS[1], KEYS[2], KEYS[3]
local kind, layout, nonce, producer, epoch, sequence, digest, text = unpack(ARGV, 1, 8)
local previous, not_before, size = ARGV[9] + 0, ARGV[10], ARGV[11]
local max_records, max_age, idle_expiry = ARGV[12], ARGV[13], ARGV[14]
local FIRST_VALUE = 15

-- Load the stream. Whatever is not as an append left it is only suspect here:
-- the client looks closer, and words the error.

local mark_field = 'mark:' .. producer
local version, id, its_layout, sealed, tag, writer, mark, expires, first, last, entries, indexed, unpaged = unpack(call(
  'HMGET', meta, 'format', 'id', 'layout', 'sealed', 'tag', 'writer', mark_field,
  'expires', 'first', 'last', 'entries', 'indexed', 'unpaged'))
local changes -- fields and values, beside those that each append saves

local function change(field, value)
  changes = changes or {}
  changes[#changes + 1] = field
  changes[#changes + 1] = value
end

if version then
  first, last, entries, unpaged = tonumber(first), tonumber(last), tonumber(entries), tonumber(unpaged)
  if version ~= '2' or not (id and tag and first and last and unpaged and tonumber(sealed) and tonumber(expires))
      or call('XLEN', log) ~= entries or call('ZCARD', index) ~= tonumber(indexed) then
    return {'suspect'}
  end
elseif call('XLEN', log) > 0 or call('ZCOUNT', index, '(0', '+inf') > 0 or call('HLEN', meta) > call('HEXISTS', meta, VACANT) then
  return {'suspect'} -- but a consumer group may have made an empty log
else
  id, its_layout, sealed, tag, first, last, entries, unpaged = nonce, layout, '0', '0', 1, 0, 0, 0
  changes = {'format', '2', 'id', id, 'layout', layout, 'sealed', sealed, 'tag', tag, 'first', '1', 'forgotten', '0'}
end

-- Admit the append. This mirrors Append.Admit, which words the refusals.

local refused = previous > last or sealed ~= '0'
if mark then
  local its_epoch, its_sequence, its_last, its_digest = string.match(mark, '^(%d+) (%d+) (%d+) (%d+)$')
  if not its_epoch then return {'unreadable', meta .. ' has a damaged mark'} end

  if epoch == its_epoch and sequence == its_sequence and digest == its_digest then
    -- WAIT covers only what its own connection wrote, so a repeat writes too.
    expire({meta}, FAR_AWAY)
    expire({meta}, expires)
    return its_last + 0
  end

  -- Epochs and sequences stay strings, as Lua's numbers have only 53 bits.
  local mine, its = sequence, its_sequence
  if epoch ~= its_epoch then mine, its = epoch, its_epoch end
  local ahead = #mine > #its or #mine == #its and mine > its
  refused = refused or not ahead or previous > its_last + 0 or previous > 0 and epoch ~= its_epoch
else
  local forgotten = tonumber(call('HGET', meta, 'forgotten')) or 0
  refused = refused or previous > forgotten or not_before ~= '0' and not_before + 0 <= forgotten
end
if refused then
  return {'refused', format('%d %s %s %s', last, sealed, call('HGET', meta, 'forgotten') or '0', mark or '0 0 0 0')}
end

-- Write the records.

local before, tag_before = last, tag
if kind ~= 'records' then
  if call('TYPE', log).ok == 'none' then make_empty_log(log) end
  if kind ~= 'claim' then change('sealed', kind == 'seal' and '1' or '2') end
  if kind == 'abort' then change('reason', text) end
elseif layout ~= its_layout then
  return (its_layout == 'plain' or its_layout == 'packed') and {'layout', its_layout} or {'suspect'}
else
  local args, packed = ARGV, layout == 'packed'
  local at = packed and FIRST_VALUE + 1 or FIRST_VALUE
  last = last + (packed and args[FIRST_VALUE] or 1)

  -- Only a write shows that a foreign entry, since deleted, has moved the ids on.
  local added = redis.pcall('XADD', log, format('0-%d', last), packed and 'pack' or 'data', args[at])
  if type(added) == 'table' then
    return string.find(added.err, 'equal or smaller') and {'unreadable', log .. ' has had a foreign entry'} or added
  end

  if packed then
    for i = at + 1, #args, 2 do
      last = last + args[i]
      call('XADD', log, format('0-%d', last), 'pack', args[i + 1])
    end
    entries = entries + (#args - at) / 2 + 1
  else
    for i = at + 1, #args do call('XADD', log, '0-*', 'data', args[i]) end
    last = last + #args - at
    entries = entries + last - before
  end
end

-- Keep the index. A writer that follows on from itself goes on with its run, and
-- is still the newest in its list of marks.

local reindexed = false
local me = epoch .. ' ' .. producer
local goes_on = last > before and writer == me and previous == before and mark

if last > before and not goes_on then
  tag = string.sub(redis.sha1hex(format('%s %d %s', tag, before, nonce)), 1, 16)
  call('ZADD', index, decimal(RUNS + before + 1), format('run:%d:%s', before + 1, tag))
  change('tag', tag)
  change('writer', me)
end

if not goes_on then
  local list = list_of_marks(epoch)
  local low, high = decimal(list), decimal(list + LIST - 1)
  call('ZADD', index, decimal(list + last), mark_field)
  if call('ZCOUNT', index, low, high) > MAX_MARKS then
    local oldest, second = unpack(call('ZRANGE', index, low, high, 'BYSCORE', 'LIMIT', 0, 2))
    if oldest == mark_field then oldest = second end -- claims share an offset
    local its_mark, forgotten = unpack(call('HMGET', meta, oldest, 'forgotten'))
    local its_last = string.match(its_mark or '', '^%d+ %d+ (%d+)') or last
    change('forgotten', decimal(math.max(tonumber(forgotten) or 0, its_last)))
    call('HDEL', meta, oldest)
    call('ZREM', index, oldest)
  end
  if not version then
    call('HDEL', meta, VACANT)
    call('ZREM', index, VACANT)
  end
  reindexed = true
end

-- No read passes a page's end, which bounds its size.
unpaged = unpaged + size
if unpaged >= PAGE_BYTES then
  call('ZADD', index, decimal(PAGES + last), format('page:%d', last))
  unpaged, reindexed = 0, true
end

-- Apply the retention.

local now = (max_age ~= '0' or idle_expiry ~= '0') and milliseconds()
local keep_from = first

if max_records ~= '0' then keep_from = math.max(keep_from, last - max_records + 1) end

if max_age ~= '0' then
  -- Times are rounded up to ticks, so that the list stays short.
  local tick = math.ceil(max_age / TICKS)
  if last > before then call('ZADD', index, decimal(TIMES + last), format('time:%d', now - now % tick + tick)) end
  while true do
    local oldest, score = unpack(call('ZRANGE', index, decimal(TIMES), decimal(TIMES + last), 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
    if not oldest or (tonumber(string.match(oldest, '%d+')) or 0) + max_age > now then break end
    call('ZREM', index, oldest)
    keep_from = math.max(keep_from, score - TIMES + 1)
  end
  reindexed = true
end

if keep_from > first then
  first, reindexed = keep_from, true
  change('first', decimal(first))
  entries = entries - call('XTRIM', log, 'MINID', format('0-%d', first))
  call('ZREMRANGEBYSCORE', index, decimal(PAGES), decimal(PAGES + first - 1))

  -- The run of the last record to go stays, for a reader whose cursor is there.
  local _, score = unpack(call('ZRANGE', index, decimal(RUNS + first - 1), decimal(RUNS), 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES'))
  if score then call('ZREMRANGEBYSCORE', index, decimal(RUNS), decimal(score - 1)) end
end

-- All keys share one deadline, so that none outlives another. It is set a tick
-- late, which spares the appends that follow.
local deadline = '0'
if idle_expiry ~= '0' then
  local spare, tick = (expires or 0) - (now + idle_expiry), math.ceil(idle_expiry / TICKS)
  deadline = 0 <= spare and spare <= tick and expires or decimal(now + idle_expiry + tick)
end
if deadline ~= expires then change('expires', deadline) end

-- Save the stream, and announce the append.

local its_end = decimal(last)
if reindexed then change('indexed', call('ZCARD', index)) end
call('HSET', meta, mark_field, epoch .. ' ' .. sequence .. ' ' .. its_end .. ' ' .. digest,
  'last', its_end, 'entries', decimal(entries), 'unpaged', decimal(unpaged))
if changes then call('HSET', meta, unpack(changes)) end
if deadline ~= expires then expire(KEYS, deadline) end

local announcement = ''
if last > before then
  announcement = id .. ' ' .. decimal(first) .. ' ' .. its_end .. ' ' .. tag_before .. ' ' .. tag .. ' ' .. text
end
redis.pcall('PUBLISH', log, announcement) -- followers also poll, so an ACL may forbid this
return last
