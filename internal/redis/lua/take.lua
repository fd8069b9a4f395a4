-- A take is of one of three kinds. 'take' proposes a token, 'settle' imposes one that
-- is not below any of the first round (P6), and 'restore' repeats a lease's own (P10).

-- ESTABLISHED is the age in ms beyond which an entry is no longer part of a race.
local ESTABLISHED = 1000
-- MIN_RESERVE is the least time in ms for which several names are kept for a waiter.
local MIN_RESERVE = 100

-- precedes reports whether a holder came before op. One that is established or kept
-- counts too.
local function precedes(entry, op)
  local ticket = entry.at > nowMs - math.max(ESTABLISHED, op.turn) and entry.holds ~= '0' and ticketOf(entry.owner)
  return not ticket or earlier(ticket, entry.owner, op.ticket, op.owner)
end

-- behind reports whether those who came before op are enough to fill the lock. Of any
-- number of simultaneous takes, that is never true of the first.
local function behind(key, room, op)
  if not op.permits or room.permits ~= op.permits then
    return room.first ~= nil or precedes(room.holder, op)
  end
  -- A caller that goes from one permit to another has two owners for a moment.
  local counted, ahead = { [match(op.owner, '^(.*)%.') or op.owner] = true }, 0
  local function count(owner)
    local caller = ticketOf(owner) and match(owner, '^(.*)%.') or owner
    ahead, counted[caller] = ahead + (counted[caller] and 0 or 1), true
  end
  local holders = semaphoreOf(key, op.permits)
  for permit = 0, op.permits - 1 do
    if holders[permit] and precedes(holders[permit], op) then
      count(holders[permit].owner)
    end
  end
  local queue = room.first and call('ZRANGE', QUEUE .. key, 0, 2 * op.permits, 'WITHSCORES') or {}
  for i = 1, #queue, 2 do
    if earlier(tonumber(queue[i + 1]), queue[i], op.ticket, op.owner) then
      count(queue[i])
    end
  end
  return ahead >= op.permits
end

-- obstacleTo returns what keeps op from key, if anything does, and one of its holders.
local function obstacleTo(key, op)
  if not op.probed and call('EXISTS', key, QUEUE .. key) == 0 and (not op.permits or permitIsFree(key, op.permit)) then
    return nil
  end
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
    local holders = semaphoreOf(key, op.permits)
    local permit = admitted and offer(key, room, op)
    holder, obstacle.detail = holders[op.permit], permit and permit + 1
    for _, other in pairs(holders) do
      obstacle.left = type(other) == 'table' and math.min(obstacle.left or math.huge, other.expires - nowMs) or obstacle.left
    end
  elseif holder and holder.mode == 'shared' and op.mode == 'shared' then
    holder = nil
  end
  if holder then
    obstacle.blocker, obstacle.label = holder.mode == 'shared' and 'readers' or holder.owner, holder.label
    obstacle.left, obstacle.since, obstacle.kept = obstacle.left or holder.left, holder.at, holder.holds == '0'
    -- Whoever is in the way of a lease has only part of the lock, and is asked to give it back.
    if op.ticket == 0 and op.places and ticketOf(holder.owner) then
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
    local waited = (obstacle.since or nowMs) - math.floor(op.ticket / 1000)
    limit = math.min(limit, waited < 0 and 0 or (obstacle.since or nowMs) + math.max(waited, MIN_RESERVE))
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
    mode = op.mode, ticket = digits(op.ticket), expires = nowMs + PLACE_LEASE, ends = nowMs + PLACE_LEASE, serial = op.serial,
    turn = op.turn, listens = op.listens, fair = op.fair, token = op.kind == 'restore' and op.token or nil,
  }
  if #op.keys == 1 then
    place.bucket, place.ttl, place.label, place.age = op.buckets[1], op.ttl, op.label, op.age
    place.permit, place.permits = op.permit, op.permits
    place.offer = obstacles[1].detail and obstacles[1].detail - 1
  end
  local yields = #op.keys > 1 and op.kind == 'take' and reserveUntil(op, obstacles) or nil
  -- Clients of the first release look for queues only until this time.
  call('HSET', MARKER, 'waiters_until_ms', digits(place.expires))
  for i, key in ipairs(op.keys) do
    place.yields = not obstacles[i] and yields or nil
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

-- makeWay clears a key for the copy of a kept entry. A node that is catching up has
-- not voted, so no lease rests on what it has.
local function makeWay(key, op)
  local holder = occupant(key)
  if holder and holder.permits and holder.permits == op.permits then
    holder = semaphoreOf(key, op.permits)[op.permit]
  end
  if holder and holder.owner and holder.holds ~= '0' and (holder.mode ~= 'shared' or op.mode ~= 'shared') then
    removeEntry(key, holder.owner, holder.permit)
    return makeWay(key, op)
  end
end

-- take answers with the token that the owner's entries have, or with why it has none.
local function take(op, vacate)
  local own, inherited, obstacles, token = {}, {}, {}, 0
  for i, key in ipairs(op.keys) do
    own[i] = ownEntry(key, op.owner, op)
    inherited[i] = not own[i] and op.heir and ownEntry(key, op.heir, op)
    if (own[i] and own[i].holds == '0') or (op.heir and op.kind ~= 'restore' and not own[i] and not inherited[i]) then
      return 0
    end
    local holder
    if not own[i] and not inherited[i] then
      if op.displaces then
        makeWay(key, op)
      end
      obstacles[i], holder = obstacleTo(key, op)
    end
    token = math.max(token, own[i] and tonumber(own[i].token) or obstacles[i] and 0
      or math.max(floorOf(op.buckets[i], op.mode, holder) + 1, op.proposal))
  end
  if next(obstacles) then
    return refusalOf(op, obstacles, vacate)
  end
  if op.kind == 'restore' and op.mode ~= 'shared' then
    token = tonumber(op.token)
  elseif op.kind ~= 'take' then
    token = math.max(token, op.token)
  end
  local text = digits(token)
  for i, key in ipairs(op.keys) do
    local entry = own[i]
    raiseFence(op.buckets[i], token, text)
    if entry then
      local renumbered = entry.token ~= text
      entry.token, changed[key] = text, changed[key] or renumbered or nil
      prolong(key, entry, op.ttl, renumbered)
    else
      if inherited[i] then
        removeEntry(key, op.heir, op.permit)
        call('ZREM', KEPT, op.heir .. '\n' .. key)
      end
      addEntry(key, {
        owner = op.owner, mode = op.mode, permit = op.permit, permits = op.permits,
        holds = op.holds, token = text, at = nowMs - op.age, label = op.label,
      }, op.ttl)
      changed[key] = true
      -- The places behind this one may fit beside it.
      if call('EXISTS', QUEUE .. key) == 1 then
        dropPlace(key, op.owner)
        if op.mode ~= 'exclusive' then
          vacate(key)
        end
      end
    end
    if op.keeps then
      remember(key, op.owner, op.ttl)
    end
  end
  return token
end
