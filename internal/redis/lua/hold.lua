-- Renewing and releasing entries, which answer 0 if an entry is gone; and closing a lost connection.

-- renew prolongs the owner's entries if all are there. It never creates one (P9).
local function renew(op)
  local own = {}
  for i, key in ipairs(op.keys) do
    own[i] = ownEntry(key, op.owner, op)
    if not own[i] or own[i].holds == '0' then
      return 0
    end
  end
  for i, key in ipairs(op.keys) do
    local recounted = own[i].holds ~= op.holds
    own[i].holds = op.holds
    prolong(key, own[i], op.ttl, recounted)
    if op.keeps then
      remember(key, op.owner, op.ttl)
    end
  end
  return 1
end

-- keep leaves the owner's entry for exactly op.ttl, to its heir if it has one (P17).
local function keep(key, op)
  local entry = ownEntry(key, op.owner, op)
  if not entry and op.heir then
    -- The heir has it already. A handover that has failed is cut down to its minimum hold.
    entry = ownEntry(key, op.heir, op)
    if entry and timeLeft(key, entry) > op.ttl then
      lastExactly(key, entry, op.ttl)
    end
  end
  if not entry or entry.holds == '0' then
    return entry
  end
  entry.holds = '0'
  if op.heir then
    entry.owner, changed[key] = op.heir, true
    addEntry(key, entry, op.ttl)
    removeEntry(key, op.owner, op.permit)
  end
  lastExactly(key, entry, op.ttl)
  remember(key, entry.owner, op.ttl)
  return true
end

local function release(op, vacate)
  local all = 1
  for _, key in ipairs(op.keys) do
    local found
    if op.ttl > 0 then
      found = keep(key, op)
    else
      found = removeEntry(key, op.owner, op.permit)
      changed[key] = (op.heir and removeEntry(key, op.heir, op.permit)) or found or changed[key]
    end
    all = found and all or 0
    if call('EXISTS', QUEUE .. key) == 1 then
      dropPlace(key, op.owner)
      vacate(key)
    end
  end
  return all
end

-- reject refuses whatever may still arrive on a connection that the client has lost (P8).
local function reject(op)
  store(op.owner, 'closed', '', op.ttl)
  return 1
end
