-- What operators and watchers ask.

-- revoke replaces every entry with a tombstone that outlasts their leases (P14).
function commands.revoke(marker, key)
  requireGuard(marker)
  local holder = occupant(key)
  if holder and not holder.owner then
    error('the key was not written by this library, and is left alone', 0)
  end
  -- The tombstone goes in first, so that no failure leaves the key free.
  local ttl, longest = math.ceil(VOTING_AGE / 1000), call('PTTL', key)
  local tombstone = encodeEntry({ holds = '0', token = '0', at = nowMs, label = '' })
  store(key, REVOKED, tombstone, ttl)
  local fields = call('HGETALL', key)
  for i = 1, #fields, 2 do
    local entry = decodeEntry(fields[i], fields[i + 1])
    if entry and entry.permit then
      call('HDEL', permitKey(key, entry.permit), fields[i])
    end
    if fields[i] ~= REVOKED then
      call('HDEL', key, fields[i])
    end
    -- A node that misses this must not pass a kept entry on to those that join (R13).
    if call('ZREM', KEPT, fields[i] .. '\n' .. key) == 1 then
      store(RESERVED .. 'spent:' .. fields[i], REVOKED, tombstone, longest)
      remember(RESERVED .. 'spent:' .. fields[i], REVOKED, longest)
    end
  end
  call('PEXPIRE', key, digits(ttl))
  tellWatchers(key)
  return 1
end

-- contents returns key, what is at it if not ours, its TTL and its entries.
local function contents(key)
  local ttl = call('PTTL', key)
  local fields = ttl >= 0 and sample(key, 1)
  if fields and decodeEntry(fields[1], fields[2]) then
    return { key, '', ttl, call('HGETALL', key) }
  end
  return { key, ttl == -2 and '' or ttl == -1 and 'data' or 'foreign', ttl, {} }
end

function commands.inspect(_, key)
  return { { contents(key) }, call('HGETALL', PLACES .. key) }
end

-- watch reads a lock, and has the client told of its changes for the next ttl ms.
function commands.watch(_, key, client, ttl)
  ttl = tonumber(ttl)
  pcall(function()
    store(WATCHERS .. key, client, digits(nowMs + ttl), ttl)
    call('ZADD', QUEUE .. key, QUEUE_END, WATCHED)
    lastAtLeast(QUEUE .. key, ttl)
  end)
  return { { contents(key) }, {} }
end

function commands.scan(_, cursor, pattern)
  local page, locks = call('SCAN', cursor, 'MATCH', pattern, 'COUNT', 1000, 'TYPE', 'hash'), {}
  for _, key in ipairs(page[2]) do
    -- The user may have the right to some of the keys only.
    if type(try('PTTL', key)) == 'number' then
      local found = contents(key)
      locks[#locks + 1] = found[4][1] and found or nil
    end
  end
  return { locks, page[1] }
end

-- rights tries each command that locking needs on a scratch key, and answers with the
-- refusals as pairs of command and error.
function commands.rights(_, key)
  local refusals = {}
  local function probe(...)
    local refusal = failed(try(...))
    if refusal and not find(refusal, 'Unknown Redis command', 1, true) then
      refusals[#refusals + 1], refusals[#refusals + 2] = string.lower((...)), refusal
    end
  end
  probe('HSET', key, 'check', '')
  probe('PEXPIRE', key, 1000)
  probe('HGET', key, 'check')
  probe('HRANDFIELD', key, 1)
  probe('HDEL', key, 'check')
  probe('ZADD', key, 0, 'check')
  probe('PEXPIRE', key, 1000)
  probe('ZRANGE', key, 0, 0)
  probe('ZREM', key, 'check')
  probe('EXISTS', key)
  probe('PTTL', key)
  probe('PUBLISH', WAKE .. 'check', '')
  return refusals
end

-- describe answers with the server's own words, even if it is unfit to vote.
local function describe()
  local sections = {}
  for i, section in ipairs({ 'server', 'replication', 'memory', 'stats' }) do
    local text = try('INFO', section)
    sections[i] = type(text) == 'string' and text or ''
  end
  return table.concat(sections)
end
