-- Each permit of a semaphore is a lock at a key of its own, which alone decides who
-- has it. The entries under the name say the same in one read, which is good enough
-- to count the holders and to offer a waiter a permit.

-- semaphores has, by key, the owner of each permit and their count, once read, and the
-- soonest expiry among those that were read. `full` says that all permits are with callers
-- who came before some arrival, so that the later tries of a batch need not count them again.
local semaphores = {}

local function semaphoreOf(key, permits)
  if not semaphores[key] then
    local owners, fields, usual = { count = 0, entries = {} }, sample(key, 2 * permits) or {}, nowMs + GUARD
    for i = 1, #fields, 2 do
      local owner, expires, permit = fields[i], match(fields[i + 1], '^holds=%d+ h0=%d+ at=%d+ until=(%d+) permit=(%d+)/')
      expires, permit = expires and expires + 0, permit and permit + 0
      -- There may be a thousand entries, so only one with an unusual expiry is decoded.
      if expires and (expires <= nowMs or expires > usual) and not live(key, decodeEntry(owner, fields[i + 1])) then
        call('HDEL', key, owner)
      elseif expires and not owners[permit] then
        owners[permit], owners.count = owner, owners.count + 1
        owners.soonest = owners.soonest and owners.soonest < expires and owners.soonest or expires
      end
    end
    semaphores[key] = owners
  end
  return semaphores[key]
end

-- holderOf returns the entry that has a permit, if any has. Each try of a batch looks at
-- them all, so they are read once.
local function holderOf(key, permits, permit)
  local owners = semaphoreOf(key, permits)
  local owner = owners[permit]
  if owner and not owners.entries[owner] then
    owners.entries[owner] = entryOf(key, owner)
  end
  return owner and owners.entries[owner]
end

local function permitIsFree(key, permit)
  return call('EXISTS', permitKey(key, permit)) == 0
end

-- addEntry writes a new entry, and takes its permit if it has one. Several keys can share one entry.
local function addEntry(key, entry, ttl)
  entry.expires = entry.mode ~= 'exclusive' and nowMs + ttl or nil
  if entry.permits then
    store(permitKey(key, entry.permit), entry.owner, '', ttl, true)
  end
  entry.text = entry.text or encodeEntry(entry)
  store(key, entry.owner, entry.text, ttl, not entry.expires)
  local owners = entry.permits and semaphores[key]
  if owners and not owners[entry.permit] then
    owners[entry.permit], owners.count = entry.owner, owners.count + 1
  end
end

-- removeEntry reports whether the owner had an entry.
local function removeEntry(key, owner, permit)
  if permit then
    call('HDEL', permitKey(key, permit), owner)
    local owners = semaphores[key]
    if owners and owners[permit] == owner then
      owners[permit], owners.count, owners.full = nil, owners.count - 1, nil
    end
  end
  return onHash('HDEL', key, owner) == 1
end

-- prolong makes an entry last at least ttl. It never shortens.
local function prolong(key, entry, ttl, rewrite)
  local extended = lastAtLeast(key, ttl)
  if extended ~= 1 then
    error(extended.err, 0)
  end
  if entry.permit then
    lastAtLeast(permitKey(key, entry.permit), ttl)
  end
  if entry.expires or rewrite then
    entry.expires = entry.expires and math.max(entry.expires, nowMs + ttl)
    call('HSET', key, entry.owner, encodeEntry(entry))
  end
end

-- ownEntry returns the owner's entry, unless it lacks the permit that op is about.
local function ownEntry(key, owner, op)
  local entry = entryOf(key, owner)
  return entry and (not op.permits or call('HGET', permitKey(key, op.permit), owner)) and entry or nil
end
