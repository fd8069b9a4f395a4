-- Reads or writes one item, and journals the access in the same atomic step.
-- Returns the item's value, or nil if the token is refused.
local counts, tokens, journal = KEYS[1], KEYS[2], KEYS[3]
local item, token, new_value, fenced, initial, entry = unpack(ARGV)

local refused = fenced == 'true' and tonumber(token) < tonumber(redis.call('HGET', tokens, item) or 0)
local value = new_value
if value == '' then
  value = redis.call('HGET', counts, item) or initial
end
if not refused then
  -- A read stamps the item too. If only writes did, a stale write could still
  -- slip in between the new holder's read and its write.
  redis.call('HSET', tokens, item, token)
  redis.call('HSET', counts, item, value)
end

local now = redis.call('TIME')
redis.call('RPUSH', journal, string.format('{"seconds":%s,"micros":%s,"value":%s,"refused":%s,"asked":%s}',
  now[1], now[2], value, tostring(refused), entry))
return not refused and tonumber(value)
