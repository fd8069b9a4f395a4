-- The two ways in which a lock's hash is written or read.

-- onHash runs a hash command on a key that may hold somebody else's value.
local function onHash(...)
  local reply = try(...)
  if type(reply) ~= 'table' or not reply.err then
    return reply
  end
  if not find(reply.err, 'WRONGTYPE', 1, true) then
    error(reply)
  end
end

-- store writes a field and makes its key last at least ttl. It takes the field
-- back if the expiry is refused, or the lock would never end.
local function store(key, owner, value, ttl, isNew)
  call('HSET', key, owner, value)
  if isNew or call('PTTL', key) < tonumber(ttl) then
    local reply = try('PEXPIRE', key, ttl)
    if reply ~= 1 then
      call('HDEL', key, owner)
      error(reply)
    end
  end
end
