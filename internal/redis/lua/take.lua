-- A take is of one of three kinds. 'take' proposes a token, 'impose' sets one that
-- is not below any of the first round (P6), and 'restore' repeats a lease's own (P10).

-- ESTABLISHED is the age in ms beyond which an entry is no longer part of a race.
local ESTABLISHED = 1000
-- MIN_RESERVE is the least time in ms for which several names are kept for a waiter.
local MIN_RESERVE = 100

-- precedes reports whether a holder counts as earlier than op: it arrived first, is kept, has no
-- time of arrival, or has stood for longer than both ESTABLISHED and a turn.
local function precedes(entry, op)
  local arrival = entry.at > nowMs - math.max(ESTABLISHED, op.turn) and entry.holds ~= '0' and arrivalOf(entry.owner)
  return not arrival or earlier(arrival, entry.owner, op.arrival, op.owner)
end

-- behind reports whether those who came before op are enough to fill the lock. Of any
-- number of simultaneous takes, that is never true of the first.
local function behind(key, room, op)
  if not op.permits or room.permits ~= op.permits then
    return room.first ~= nil or precedes(room.holder, op)
  end
  -- A caller that goes from one permit to another has two owners for a moment.
  local own, owners = match(op.owner, '^(.*)%.') or op.owner, semaphoreOf(key, op.permits)
  if owners.full and owners.full.arrival < op.arrival and not owners.full.callers[own] then
    return true
  end
  local counted, ahead = { [own] = true }, 0
  local function count(owner)
    local caller = arrivalOf(owner) and match(owner, '^(.*)%.') or owner
    ahead, counted[caller] = ahead + (counted[caller] and 0 or 1), true
  end
  for permit = 0, op.permits - 1 do
    local holder = holderOf(key, op.permits, permit)
    if holder and precedes(holder, op) then
      count(holder.owner)
    end
  end
  if ahead == op.permits then
    owners.full = { arrival = op.arrival, callers = counted }
    return true
  end
  local queue = room.first and call('ZRANGE', QUEUE .. key, 0, 2 * op.permits, 'WITHSCORES') or {}
  for i = 1, #queue, 2 do
    if earlier(tonumber(queue[i + 1]), queue[i], op.arrival, op.owner) then
      count(queue[i])
    end
  end
  return ahead >= op.permits
end

-- offerTo returns another permit for op, and whether op needs a place to keep it. While many
-- are free, a flexible take does without one, which spares every later take the reading of it.
-- Nothing then keeps such takes apart, so each searches from a permit that its owner hashes to.
local function offerTo(key, room, op)
  if op.flexible and semaphoreOf(key, op.permits).count + room.promised < op.permits * 3 / 4 then
    return offer(key, room, op.permits, tonumber(string.sub(redis.sha1hex(op.owner), 1, 6), 16)), false
  end
  return offer(key, room, op.permits, op.permit), true
end

-- obstacleTo returns what keeps op from key, if anything does, and one of its holders.
local function obstacleTo(key, op)
  local room = serve(key, op.proposal, op)
  local holder = room.holder
  if holder and not holder.owner then
    return { status = holder.mode, blocker = key, left = holder.left, behind = true }
  elseif holder and holder.permits ~= op.permits and holder.owner ~= REVOKED then
    return { status = 'mismatch', detail = holder.permits or 1, left = holder.left, behind = true }
  end
  local free = op.permits and permitIsFree(key, op.permit)
  local admitted = not room.stopped
    and ((free and room.promised == 0 and room.mode == 'permit') or fits(key, room, op))
  if admitted and (free or not op.permits) then
    return nil, holder
  end
  local obstacle = { status = 'busy', waits = true }
  if op.permits and room.permits == op.permits then
    local soonest, permit = semaphoreOf(key, op.permits).soonest, nil
    if admitted then
      permit, obstacle.waits = offerTo(key, room, op)
    end
    holder, obstacle.detail = holderOf(key, op.permits, op.permit), permit and permit + 1
    obstacle.left = soonest and soonest - nowMs
  elseif holder and holder.mode == 'shared' and op.mode == 'shared' then
    holder = nil
  end
  if holder then
    obstacle.blocker, obstacle.label = holder.mode == 'shared' and 'readers' or holder.owner, holder.label
    obstacle.left, obstacle.since, obstacle.kept = obstacle.left or holder.left, holder.at, holder.holds == '0'
    -- Whoever is in the way of a lease has only part of the lock, and is asked to give it back.
    if op.arrival == 0 and op.places and arrivalOf(holder.owner) then
      tell(holder.owner, { listens = true }, '')
    end
  else
    obstacle.status, obstacle.blocker = 'queued', room.first
  end
  if room.promised > 0 or not holder then
    obstacle.left = math.min(obstacle.left or math.huge, room.left or PLACE_LEASE)
  end
  obstacle.behind = op.tries and not obstacle.detail and (room.holder or room.first) and behind(key, room, op)
  return obstacle
end

-- reserveUntil is how long a waiter for several names keeps those that are free. It
-- must give way in the end, since whoever holds the others may need them to finish. It
-- keeps them for as long again as it had waited when that holder came, so it outlasts
-- any holders who take overlapping turns.
local function reserveUntil(op, obstacles)
  local limit = math.huge
  for _, obstacle in pairs(obstacles) do
    local lead = (obstacle.since or nowMs) - math.floor(op.arrival / 1000)
    limit = math.min(limit, lead < 0 and 0 or (obstacle.since or nowMs) + math.max(lead, MIN_RESERVE))
  end
  return limit
end

local function addPlace(key, owner, place)
  store(PLACES .. key, owner, json.encode(place), PLACE_LEASE, true)
  call('ZADD', QUEUE .. key, place.ticket, owner)
  forgetPlace(key, owner)
  if lastAtLeast(QUEUE .. key, PLACE_LEASE) ~= 1 then
    dropPlace(key, owner)
  end
end

-- enqueue takes or refreshes op's place for each of its keys.
local function enqueue(op, obstacles, vacate)
  local place = {
    mode = op.mode, ticket = digits(op.arrival), expires = nowMs + PLACE_LEASE, ends = nowMs + PLACE_LEASE, serial = op.serial,
    node = nodeID, turn = op.turn, listens = op.listens, fair = op.fair, token = op.kind == 'restore' and op.token or nil,
  }
  if #op.keys == 1 then
    place.bucket, place.ttl, place.label, place.age = op.buckets[1], op.ttl, op.label, op.age
    place.permit, place.permits = op.permit, op.permits
    place.offer = obstacles[1].detail and obstacles[1].detail - 1
  end
  local reserved = #op.keys > 1 and op.kind == 'take' and reserveUntil(op, obstacles) or nil
  -- Clients of the first release look for queues only until this time.
  call('HSET', MARKER, 'waiters_until_ms', digits(place.expires))
  for i, key in ipairs(op.keys) do
    place.yields = not obstacles[i] and reserved or nil
    place.rests = not obstacles[i] and nowMs + op.turn or nil
    if not place.yields or place.yields > nowMs then
      addPlace(key, op.owner, place)
    elseif dropPlace(key, op.owner) then
      vacate(key)
    end
  end
end

local function refusalOf(op, obstacles, vacate)
  local obstacle
  for i = #op.keys, 1, -1 do
    if obstacles[i] and (not obstacle or obstacle.waits) then
      obstacle = obstacles[i]
    end
  end
  local placed = op.places and obstacle.waits and not obstacle.behind
  if placed then
    enqueue(op, obstacles, vacate)
  end
  return {
    obstacle.status, obstacle.blocker or '', string.sub(obstacle.label or '', #' label=' + 1), obstacle.left or 0,
    obstacle.detail or 0, obstacle.behind and 1 or 0, placed and 1 or 0, obstacle.kept and 1 or 0,
  }
end

-- givesWay reports whether an entry that conflicts with a restore has to go.
local function givesWay(entry, op)
  if entry.holds ~= '0' then
    -- Only the copies for a node that is catching up displace a holder. That node has not
    -- voted, so no lease rests on what it has.
    return op.displaces
  end
  -- A later lease shows that a kept entry is over. This node has only missed its end.
  -- Neither a tombstone nor an entry of the first release has a token, or a dot in its owner's last part.
  return find(entry.owner, ':%w+%.%w+$') and entry.token + 0 < op.token + 0
end

-- makeWay removes the entries that give way to a restore.
local function makeWay(key, op)
  local holder = occupant(key)
  if holder and holder.permits and holder.permits == op.permits then
    holder = holderOf(key, op.permits, op.permit)
  end
  if holder and holder.owner and (holder.mode ~= 'shared' or op.mode ~= 'shared') and givesWay(holder, op) then
    removeEntry(key, holder.owner, holder.permit)
    return makeWay(key, op)
  end
end

-- vacant reports, with one look, whether nobody holds, awaits or watches any of op's keys.
local function vacant(op)
  local probes = { op.permits and permitKey(op.keys[1], op.permit) }
  for _, key in ipairs(op.keys) do
    probes[#probes + 1], probes[#probes + 2] = key, QUEUE .. key
  end
  return call('EXISTS', unpack(probes)) == 0
end

-- tokenFor returns the token of op's entries, given the lowest that this node would accept.
local function tokenFor(op, lowest)
  if op.kind == 'restore' and op.mode ~= 'shared' then
    return op.token + 0
  end
  return op.kind == 'take' and lowest or math.max(lowest, op.token)
end

-- takeVacant takes keys that are vacant.
local function takeVacant(op)
  local lowest = op.proposal
  readFences(op.buckets)
  for _, bucket in ipairs(op.buckets) do
    lowest = math.max(lowest, fenceOf(bucket) + 1)
  end
  local token = tokenFor(op, lowest)
  local entry = newEntry(op.owner, op, token)
  raiseFences(op.buckets, token, entry.token)
  for _, key in ipairs(op.keys) do
    addEntry(key, entry, op.ttl)
  end
  return token
end

-- follow admits a reader behind another of its group, which has shown that nobody waits
-- for the key and has made the key last long enough.
local function follow(op, leader)
  local token = math.max(leader.floor + 1, op.proposal)
  local entry = newEntry(op.owner, op, token)
  entry.expires = nowMs + op.ttl
  raiseFences(op.buckets, token, entry.token)
  call('HSET', leader.key, op.owner, encodeEntry(entry))
  return token
end

-- take answers with the token that the owner's entries have, or with why it has none.
-- The operations of a group share the table op, so op.leader comes from an earlier one.
local function take(op, vacate)
  local leader = op.leader
  if leader and leader.key == op.keys[1] and not call('HGET', leader.key, op.owner) then
    return follow(op, leader)
  elseif not op.probed and not op.heir and not op.keeps and vacant(op) then
    return takeVacant(op)
  end
  local own, inherited, obstacles, lowest, floor = {}, {}, {}, 0, nil
  for i, key in ipairs(op.keys) do
    own[i] = ownEntry(key, op.owner, op)
    inherited[i] = not own[i] and op.heir and ownEntry(key, op.heir, op)
    if (own[i] and own[i].holds == '0') or (op.heir and op.kind ~= 'restore' and not own[i] and not inherited[i]) then
      return 0
    end
    local holder
    if not own[i] and not inherited[i] then
      if op.kind == 'restore' then
        makeWay(key, op)
      end
      obstacles[i], holder = obstacleTo(key, op)
    end
    floor = not own[i] and not obstacles[i] and floorOf(op.buckets[i], op.mode, holder)
    lowest = math.max(lowest, own[i] and own[i].token or floor and math.max(floor + 1, op.proposal) or 0)
  end
  if next(obstacles) then
    return refusalOf(op, obstacles, vacate)
  end
  local token = tokenFor(op, lowest)
  local text = digits(token)
  raiseFences(op.buckets, token, text)
  for i, key in ipairs(op.keys) do
    local entry = own[i]
    if entry then
      local renumbered = entry.token ~= text
      entry.token, changed[key] = text, changed[key] or renumbered or nil
      prolong(key, entry, op.ttl, renumbered)
    else
      if inherited[i] then
        removeEntry(key, op.heir, op.permit)
        call('ZREM', KEPT, op.heir .. '\n' .. key)
      end
      addEntry(key, newEntry(op.owner, op, token), op.ttl)
      if call('EXISTS', QUEUE .. key) == 1 then
        changed[key] = true
        dropPlace(key, op.owner)
        -- The places behind this one may fit beside it.
        if op.mode ~= 'exclusive' then
          vacate(key)
        end
      elseif op.kind == 'take' and op.mode == 'shared' and op.width == 1 then
        op.leader = { key = key, floor = floor }
      end
    end
    if op.keeps then
      remember(key, op.owner, op.ttl)
    end
  end
  return token
end
