-- Each permit of a semaphore is a lock at a key of its own, which alone decides who
-- has it. The entries under the name say the same in one read, which is good enough
-- to count the holders and to offer a waiter a permit.

-- semaphores has, by key, the holders of each permit and their count, once read.
local semaphores = {}

local function semaphoreOf(key, permits)
  if not semaphores[key] then
    local holders, fields = { count = 0 }, sample(key, 2 * permits) or {}
    for i = 1, #fields, 2 do
      local entry = decodeEntry(fields[i], fields[i + 1])
      if entry and not live(key, entry) then
        call('HDEL', key, entry.owner)
      elseif entry and entry.permit and not holders[entry.permit] then
        holders[entry.permit], holders.count = entry, holders.count + 1
      end
    end
    semaphores[key] = holders
  end
  return semaphores[key]
end

local function permitIsFree(key, permit)
  return call('EXISTS', permitKey(key, permit)) == 0
end

-- addEntry writes a new entry, and takes its permit if it has one.
local function addEntry(key, entry, ttl)
  entry.expires = entry.mode ~= 'exclusive' and nowMs + ttl or nil
  if entry.permits then
    store(permitKey(key, entry.permit), entry.owner, '', ttl, true)
  end
  store(key, entry.owner, encodeEntry(entry), ttl, not entry.expires)
  local holders = entry.permits and semaphores[key]
  if holders and not holders[entry.permit] then
    holders[entry.permit], holders.count = entry, holders.count + 1
  end
end

-- removeEntry reports whether the owner had an entry.
local function removeEntry(key, owner, permit)
  if permit then
    call('HDEL', permitKey(key, permit), owner)
    local holders = semaphores[key]
    if holders and holders[permit] and holders[permit].owner == owner then
      holders[permit], holders.count = nil, holders.count - 1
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
