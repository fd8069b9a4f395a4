-- The ways in which a hash is read and written.

local function failed(reply)
  return type(reply) == 'table' and reply.err
end

-- onHash runs a hash command on a key that may hold somebody else's value.
local function onHash(...)
  local reply = try(...)
  if not failed(reply) then
    return reply
  elseif not find(reply.err, 'WRONGTYPE', 1, true) then
    error(reply.err, 0)
  end
end

-- sample returns `count` fields with their values, or all if there are fewer. It may
-- return more. It returns nil if the key is no hash.
local function sample(key, count)
  local reply = try('HRANDFIELD', key, digits(count), 'WITHVALUES')
  if not failed(reply) then
    return reply
  elseif not find(reply.err, 'Unknown Redis command', 1, true) then
    return onHash('HRANDFIELD', key, count, 'WITHVALUES')
  elseif count > 1 then
    return onHash('HGETALL', key)
  end
  -- Redis 6.0 has no HRANDFIELD, and a page of HSCAN may be empty.
  local page = { '0' }
  repeat
    page = onHash('HSCAN', key, page[1], 'COUNT', 1)
  until not page or page[2][1] or page[1] == '0'
  return page and page[2]
end

-- lastAtLeast calls PEXPIRE even if that changes nothing. A node that is out of memory
-- refuses a write that can grow only if it is a script's first, so this one clears the way.
local function lastAtLeast(key, ttl)
  return try('PEXPIRE', key, digits(math.max(call('PTTL', key), ttl)))
end

-- store writes a field and makes its key last at least ttl, or exactly if nothing else in it
-- lasts longer. It takes the field back if the expiry is refused, or the key would never end.
local function store(key, field, value, ttl, exactly)
  call('HSET', key, field, value)
  local reply = exactly and try('PEXPIRE', key, digits(ttl)) or lastAtLeast(key, ttl)
  if reply ~= 1 then
    call('HDEL', key, field)
    error(reply.err, 0)
  end
end
