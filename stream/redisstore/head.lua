-- Describes a stream, and says where a page from the offset ARGV[1] must end.

local state, fault = load_state()
if fault then return fault end
if not state then return {'missing'} end

local page_end = redis.call('ZRANGE', pages, ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
local offsets = string.format('%d %d %d %s', state.first, state.last, state.sealed, page_end or decimal(state.last))
return {'found', state.id, state.layout, offsets}
