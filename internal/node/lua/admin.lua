-- What operators ask of a node. ARGV is the command and its arguments.

--include node
--include hash
--include entry

local commands = {}

local function whoami()
  return identify(call('INFO', 'server'))
end

-- init makes the node vote at once, if it is still the one that was read (P3).
function commands.init(expected, guard, mayEvict)
  local unfit, identity = audit(mayEvict == 'true')
  local stored = call('HGET', MARKER, 'format')
  if unfit or (stored and tonumber(stored) > FORMAT) then
    return refuse(unfit or 'format ' .. stored)
  elseif expected ~= identity then
    return { err = 'ERR the node restarted or changed its role during init; try again' }
  end
  mark(identity, guard, digits(now))
  return 1
end

function commands.identity()
  return { whoami() }
end

-- revoke replaces every entry with a tombstone that outlasts their leases (P14).
function commands.revoke(key, guard, votingAge, ttl)
  local unfit, identity = standing('', guard, votingAge, true)
  if unfit then
    return refuse(unfit)
  end
  local holder = occupant(key)
  if holder and not holder.owner then
    return { err = 'ERR the key was not written by this library, and is left alone' }
  end
  -- The tombstone goes in first, so that no failure leaves the key free.
  store(key, REVOKED, 'holds=0 h0=0 at=' .. digits(nowMs), ttl, true)
  for _, owner in ipairs(call('HKEYS', key)) do
    if owner ~= REVOKED then
      local entry = parse(call('HGET', key, owner))
      if entry and entry.permit then
        call('HDEL', permitKey(key, entry.permit), owner)
      end
      call('HDEL', key, owner)
    end
  end
  return { identity }
end

-- contents returns key, what is at it if not ours, its TTL and its entries.
local function contents(key)
  local ttl = call('PTTL', key)
  local sample = ttl >= 0 and onHash('HRANDFIELD', key, 1, 'WITHVALUES')
  if sample and parse(sample[2]) then
    return { key, '', ttl, call('HGETALL', key) }
  end
  return { key, ttl == -2 and '' or ttl == -1 and 'data' or 'foreign', ttl, {} }
end

function commands.inspect(key)
  return { whoami(), now, { contents(key) }, call('HGETALL', PLACES .. key) }
end

function commands.scan(cursor, pattern)
  local page, locks = call('SCAN', cursor, 'MATCH', pattern, 'COUNT', 1000, 'TYPE', 'hash'), {}
  for _, key in ipairs(page[2]) do
    local readable, found = pcall(contents, key)
    if readable and found[4][1] then
      locks[#locks + 1] = found
    end
  end
  return { whoami(), now, locks, page[1] }
end

-- rights tries each command that the scripts use, on a scratch key, and returns
-- the refusals as pairs of command and error.
function commands.rights(key)
  local refusals = {}
  local function probe(...)
    local reply = try(...)
    if type(reply) == 'table' and reply.err then
      refusals[#refusals + 1] = string.lower((...))
      refusals[#refusals + 1] = reply.err
    end
  end
  probe('HSET', key, 'check', '')
  probe('PEXPIRE', key, 1000)
  probe('HGET', key, 'check')
  probe('HMGET', key, 'check')
  probe('HRANDFIELD', key)
  probe('HDEL', key, 'check')
  probe('ZADD', key, 0, 'check')
  probe('PEXPIRE', key, 1000)
  probe('ZRANGE', key, 0, 0)
  probe('ZREM', key, 'check')
  probe('EXISTS', key)
  probe('PTTL', key)
  probe('PUBLISH', '__redlock__:wake:check', '')
  return refusals
end

return commands[ARGV[1]](unpack(ARGV, 2))
