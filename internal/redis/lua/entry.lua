-- A lock is a hash with one entry for each owner:
--
--   holds=1 h0=<token> at=<ms>[ until=<ms>[ permit=<i>/<k>]][ label=<text>]
--
-- An entry without `until` is exclusive, alone in its hash, and expires with it.
-- One with no holds is kept for somebody who has gone, and cannot be renewed.

local nowMs = (now - now % 1000) / 1000
local REVOKED = 'revoked'
local KEPT = RESERVED .. 'kept'

local function permitKey(key, permit)
  return RESERVED .. 'permit:' .. permit .. ':' .. key
end

-- arrivalOf returns the time of arrival that an owner's name ends with, or nil.
local function arrivalOf(owner)
  local arrival = match(owner, ':(%w+)%.%w+$')
  return arrival and tonumber(arrival, 36)
end

-- newEntry returns the entry that a take or a place asks for.
local function newEntry(owner, want, token)
  return {
    owner = owner, mode = want.mode, permit = want.permit, permits = want.permits,
    holds = want.holds or '1', token = digits(token), at = nowMs - (want.age or 0), label = want.label,
  }
end

local function encodeEntry(entry)
  return 'holds=' .. entry.holds .. ' h0=' .. entry.token .. ' at=' .. digits(entry.at)
    .. (entry.expires and ' until=' .. digits(entry.expires) or '')
    .. (entry.permits and ' permit=' .. entry.permit .. '/' .. entry.permits or '') .. entry.label
end

local function decodeEntry(owner, value)
  local holds, token, at, rest = match(value, '^holds=(%d+) h0=(%d+) at=(%d+)(.*)')
  if not holds then
    return nil
  end
  local entry = { owner = owner, holds = holds, token = token, at = tonumber(at), label = rest, mode = 'exclusive' }
  local expires, afterExpiry = match(rest, '^ until=(%d+)(.*)')
  if expires then
    local permit, permits, label = match(afterExpiry, '^ permit=(%d+)/(%d+)(.*)')
    entry.expires, entry.label = tonumber(expires), label or afterExpiry
    entry.mode, entry.permit, entry.permits = permit and 'permit' or 'shared', permit and tonumber(permit), permit and tonumber(permits)
  end
  return entry
end

local function timeLeft(key, entry)
  return entry.expires and entry.expires - nowMs or call('PTTL', key)
end

-- lastExactly rewrites an entry so that it ends after ttl.
local function lastExactly(key, entry, ttl)
  if entry.expires then
    entry.expires = nowMs + ttl
    lastAtLeast(key, ttl)
  else
    call('PEXPIRE', key, digits(ttl))
  end
  if entry.permit and call('HGET', permitKey(key, entry.permit), entry.owner) then
    call('PEXPIRE', permitKey(key, entry.permit), digits(ttl))
  end
  call('HSET', key, entry.owner, encodeEntry(entry))
end

-- live reports whether an entry has yet to expire. One from the future shows that
-- the clock has been set back, which must not lengthen it.
local function live(key, entry)
  local step = entry.at - nowMs
  if step > tonumber(GUARD) and not READ_ONLY then
    entry.at = nowMs
    lastExactly(key, entry, math.max(timeLeft(key, entry) - step, VOTING_AGE / 1000))
  end
  return not entry.expires or entry.expires > nowMs
end

local function entryOf(key, owner)
  local value = onHash('HGET', key, owner)
  local entry = value and decodeEntry(owner, value)
  return entry and live(key, entry) and entry or nil
end

-- occupant returns one live entry of key with its time left, or nil if the key is
-- free. All entries of a key are of one mode, so one is enough, and dropping the
-- expired ones that it meets keeps the cost constant among many readers.
local function occupant(key)
  while true do
    local ttl = call('PTTL', key)
    if ttl == -2 then
      return nil
    elseif ttl == -1 then
      return { mode = 'data' }
    end
    local fields = sample(key, 1)
    local entry = fields and decodeEntry(fields[1], fields[2])
    if not entry then
      return { mode = 'foreign', left = ttl }
    end
    local at = entry.at
    if live(key, entry) then
      entry.left = (entry.expires or entry.at ~= at) and timeLeft(key, entry) or ttl
      return entry
    end
    call('HDEL', key, entry.owner)
  end
end

-- remember lists an entry that must outlast the restart guard with no holder to
-- restore it, so that a node which joins can be given a copy.
local function remember(key, owner, ttl)
  if ttl <= tonumber(GUARD) then
    return
  end
  call('ZADD', KEPT, digits(nowMs + ttl), owner .. '\n' .. key)
  lastAtLeast(KEPT, ttl)
  local oldest = call('ZRANGE', KEPT, 0, 1, 'WITHSCORES')
  for i = 1, #oldest, 2 do
    if tonumber(oldest[i + 1]) <= nowMs then
      call('ZREM', KEPT, oldest[i])
    end
  end
end
