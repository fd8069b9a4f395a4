-- What a batch does with keys that somebody holds or waits for.

-- permitMaps has the answers of permitsTaken by key, until a permit changes hands.
local permitMaps = {}

local function takePermit(key, owner, terms)
  permitMaps[key] = nil
  store(permitKey(key, terms.permit), owner, '', terms.ttl)
end

local function dropPermit(key, owner, terms)
  permitMaps[key] = nil
  call('HDEL', permitKey(key, terms.permit), owner)
end

-- permitsTaken answers with a map of the permits, '1' for each that is free.
local function permitsTaken(key, terms)
  local map, soonest = {}, math.huge
  for permit = 0, terms.permits - 1 do
    local ttl = call('PTTL', permitKey(key, permit))
    map[permit + 1] = ttl == -2 and '1' or '0'
    soonest = ttl >= 0 and math.min(soonest, ttl) or soonest
  end
  return { 'busy', 'permit holders', soonest < math.huge and soonest or 0, table.concat(map) }
end

-- obstacle returns the answer that refuses a take of key, or nil and the key's holder.
local function obstacle(key, owner, terms)
  local holder = occupant(key)
  if holder then
    if holder.mode == 'data' then
      return { 'data', key }
    elseif holder.mode == 'foreign' then
      return { 'foreign', '', holder.left }
    elseif holder.permits ~= terms.permits and holder.owner ~= REVOKED then
      return { 'permits', '', holder.permits or 1 }
    elseif not admits(holder, terms.mode) then
      return { 'busy', holder.mode == 'shared' and 'readers' or holder.owner, holder.left }
    end
  end
  if terms.permits then
    local permit = permitKey(key, terms.permit)
    if call('EXISTS', permit) == 1 and not call('HGET', permit, owner) then
      permitMaps[key] = permitMaps[key] or permitsTaken(key, terms)
      return permitMaps[key]
    end
  end
  return nil, holder
end

-- examine returns the answer that refuses a take, or nil, the owner's own entries
-- and the other holders, both by position.
local function examine(terms, owner, first, last)
  local own, holders = {}, {}
  for i = first, last do
    if not allFree or terms.permits or fenceOf[ARGV[i + takeKeys]] then
      local refusal
      refusal, holders[i] = obstacle(ARGV[i], owner, terms)
      own[i] = (refusal or holders[i]) and entryOf(ARGV[i], owner)
      if refusal and (not own[i] or refusal[4]) then
        return refusal
      end
    end
  end
  if anyWaiters and terms.yields then
    for i = first, last do
      if not own[i] then
        local id, place = ahead(ARGV[i], terms, holders[i])
        if id then
          return { 'queued', id, place.expires - nowMs }
        end
      end
    end
  end
  return nil, own, holders
end

-- restate rewrites an entry's hold count and, if it has one, its expiry.
local function restate(entry, holds, expires)
  local value = string.gsub(entry.value, '^holds=%d+', 'holds=' .. holds)
  return entry.expires and string.gsub(value, ' until=%d+', ' until=' .. digits(expires), 1) or value
end

local function lastAtLeast(key, ttl)
  if call('PTTL', key) < tonumber(ttl) then
    call('PEXPIRE', key, ttl)
  end
end

-- prolong makes an entry last at least terms.ttl. It never shortens.
local function prolong(key, owner, entry, terms)
  local holds = terms.holds or '0'
  lastAtLeast(key, terms.ttl)
  if terms.permits then
    lastAtLeast(permitKey(key, terms.permit), terms.ttl)
  end
  if entry.expires then
    call('HSET', key, owner, restate(entry, holds, math.max(entry.expires, nowMs + terms.ttl)))
  elseif match(entry.value, '%d+') ~= holds then
    try('HSET', key, owner, restate(entry, holds)) -- for display only
  end
end

-- renew prolongs the owner's entries if all are there. It never creates one (P9).
local function renew(terms, owner, first, last)
  local own = {}
  for i = first, last do
    own[i] = entryOf(ARGV[i], owner)
    if not own[i] or (terms.permits and not call('HGET', permitKey(ARGV[i], terms.permit), owner)) then
      return 0
    end
  end
  for i = first, last do
    prolong(ARGV[i], owner, own[i], terms)
  end
  return 1
end

-- keep leaves the owner's entry for exactly terms.ttl, for a minimum hold.
local function keep(key, owner, terms)
  local entry = entryOf(key, owner)
  if not entry then
    return false
  end
  if entry.expires then
    lastAtLeast(key, terms.ttl)
  else
    call('PEXPIRE', key, terms.ttl)
  end
  if terms.permits and call('HGET', permitKey(key, terms.permit), owner) then
    call('PEXPIRE', permitKey(key, terms.permit), terms.ttl)
  end
  call('HSET', key, owner, restate(entry, 0, nowMs + terms.ttl))
  return true
end

local vacated = {}

local function vacate(key, terms)
  vacated[#vacated + 1] = { key, terms, terms.op == 'release' and terms.permit }
end

local function leave(terms, id, first, last)
  for i = first, last do
    dropPlace(ARGV[i], id)
    if anyWaiters then
      vacate(ARGV[i], terms)
    end
  end
  return 1
end

-- wakeAll comes last, so that a lock handed over within the batch wakes nobody.
local function wakeAll()
  for i = 1, #vacated do
    local key, terms, permit = unpack(vacated[i])
    if not permit or terms.ttl or call('EXISTS', permitKey(key, permit)) == 0 then
      pcall(wake, key, terms)
    end
  end
end
