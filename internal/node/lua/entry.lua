-- A lock is a hash with one entry for each owner:
--
--   holds=1 h0=<token floor> at=<ms>[ until=<ms>[ permit=<i>/<k>]][ label=<text>]
--
-- An entry without `until` is exclusive, alone in its hash, and expires with it.

local REVOKED = 'revoked'
local QUEUE, PLACES = '__redlock__:queue:', '__redlock__:places:'

local function permitKey(key, permit)
  return '__redlock__:permit:' .. permit .. ':' .. key
end

local function parse(value)
  local h0, rest = match(value, '^holds=%d+ h0=(%d+) at=%d+(.*)')
  if not h0 then
    return nil
  end
  local expires = match(rest, '^ until=(%d+)')
  local permit, permits = match(rest, '^ until=%d+ permit=(%d+)/(%d+)')
  return {
    value = value,
    h0 = h0,
    expires = expires and tonumber(expires),
    permit = permit,
    permits = permits and tonumber(permits),
    mode = permits and 'permit' or expires and 'shared' or 'exclusive',
  }
end

local function live(entry)
  return not entry.expires or entry.expires > nowMs
end

local function entryOf(key, owner)
  local value = onHash('HGET', key, owner)
  local entry = value and parse(value)
  return entry and live(entry) and entry or nil
end

-- occupant returns one live entry of key with its owner and time left, or nil if
-- the key is free. All entries of a key are of one mode, so one is enough, and
-- dropping the expired ones it meets keeps the cost constant among many readers.
local function occupant(key)
  while true do
    local ttl = call('PTTL', key)
    if ttl == -2 then
      return nil
    elseif ttl == -1 then
      return { mode = 'data' }
    end
    local sample = onHash('HRANDFIELD', key, 1, 'WITHVALUES')
    local entry = sample and parse(sample[2])
    if not entry then
      return { mode = 'foreign', left = ttl }
    elseif live(entry) then
      entry.owner, entry.left = sample[1], entry.expires and entry.expires - nowMs or ttl
      return entry
    end
    call('HDEL', key, sample[1])
  end
end
