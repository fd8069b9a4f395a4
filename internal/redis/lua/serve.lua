-- What room a lock has goes to the first places in its queue (P16).

-- LOOK_AHEAD is how many places are searched for one that asks for a free permit.
local LOOK_AHEAD = 24

-- A room is who has a key or has been promised it: their mode, one `holder`, and for a
-- semaphore the permits that are `offered` to waiters and the number `promised`.
local function roomOf(key)
  local holder = occupant(key)
  return { holder = holder, mode = holder and holder.mode, permits = holder and holder.permits, offered = {}, promised = 0 }
end

local function fits(key, room, want)
  if not room.mode then
    return true
  elseif want.mode == 'exclusive' or want.mode ~= room.mode then
    return false
  end
  return want.mode == 'shared' or ((want.permits or room.permits) == room.permits
    and semaphoreOf(key, room.permits).count + room.promised < room.permits)
end

-- offer chooses a permit for a waiter whose own is taken: the next free one from `start`.
-- Nodes in the same state choose the same.
local function offer(key, room, permits, start)
  local owners = semaphoreOf(key, permits)
  for i = 0, permits - 1 do
    local permit = (start + i) % permits
    if not owners[permit] and not room.offered[permit] then
      room.offered[permit] = true
      return permit
    end
  end
end

-- grant turns a place into an entry, and tells its owner. The entry ends no later than
-- the place would have, so that waiters which have died cost one place's life in all.
local function grant(key, room, owner, place, proposal)
  local token = place.token and place.mode ~= 'shared' and tonumber(place.token)
    or math.max(floorOf(place.bucket, place.mode, room.holder) + 1, proposal)
  local entry = newEntry(owner, place, token)
  entry.left = math.min(place.ttl, place.ends - nowMs)
  dropPlace(key, owner)
  raiseFences({ place.bucket }, token, entry.token)
  addEntry(key, entry, entry.left)
  if tell(owner, place, '\ngrant\n' .. place.serial .. '\n' .. entry.token .. '\n' .. digits(now) .. '\n' .. stamp) then
    room.holder, room.mode, room.permits, changed[key] = room.holder or entry, entry.mode, entry.permits, true
  else
    removeEntry(key, owner, entry.permit)
  end
end

-- summon keeps room for a waiter that must ask again: it wants several names or another
-- permit, or its place does not say what to write. Unless it is fair, it has one turn.
-- One that has just found this name free, and another taken, is left alone for a turn first.
local function summon(key, room, owner, place)
  local permit = place.permits and offer(key, room, place.permits, place.offer or place.permit)
  local rests = (place.rests or 0) > nowMs
  if not rests and (not place.summoned or permit ~= place.offer) then
    local heard = tell(owner, place, permit and '\noffer\n' .. place.serial .. '\n' .. permit or '')
    if not heard or not (place.fair or place.turn) then
      room.offered[permit or -1] = nil
      dropPlace(key, owner)
      return false
    end
    place.summoned, place.offer = true, permit
    place.expires = place.fair and place.expires or math.min(place.expires, nowMs + place.turn)
    call('HSET', PLACES .. key, owner, json.encode(place))
  end
  room.mode, room.permits, room.promised = place.mode, room.permits or place.permits or 1, room.promised + 1
  room.first = room.first or owner
  room.left = room.left or math.min(place.expires, rests and place.rests or math.huge, place.yields or math.huge) - nowMs
  return true
end

-- reached reports whether a walk along the queue has come to its end, or to taker's turn.
local function reached(taker, owner, place)
  return not place or (taker and (owner == taker.owner or earlier(taker.arrival, taker.owner, place.ticket + 0, owner)))
end

-- farBack reports whether taker is so far back in a semaphore's queue that serving the queue
-- could not reach it. If the first place has been summoned already, the walk can be skipped.
local function farBack(key, room, taker)
  local first = taker and not taker.tries and placeAt(key, 0)
  if not first or not first.summoned then
    return false
  end
  local rank = digits(LOOK_AHEAD + room.permits)
  local ticket = call('ZRANGE', QUEUE .. key, rank, rank, 'WITHSCORES')[2]
  return ticket and ticket + 0 < taker.arrival
end

local function isFree(key, room, want)
  return not (room.mode and semaphoreOf(key, want.permits)[want.permit]) and permitIsFree(key, want.permit)
end

-- passableUntil is the latest arrival that may pass a place: one within a turn that has waited
-- half as long, or any that has waited 15/16 as long. The wait ends at the earlier of the node's
-- clock and the client's proposal, so that a node whose clock is ahead does not overstate it.
local function passableUntil(place, proposal)
  local wait = math.min(now, proposal) - place.ticket
  return place.ticket + math.max(math.min(wait / 2, 1000 * place.turn), wait / 16)
end

-- serveAsked grants each free permit to the first place that asks for that one, which saves the
-- round trip of an offer. The first place that is left without a permit or an offer sets the
-- `latest` arrival that may pass. It reports whether taker may pass too.
local function serveAsked(key, room, proposal, taker)
  local rank, offered, latest = 0, {}, math.huge
  while rank < LOOK_AHEAD and placeAt(key, 0) and semaphoreOf(key, room.permits).count < room.permits do
    local place, owner = placeAt(key, rank)
    if reached(taker, owner, place) then
      return taker and not taker.tries and taker.arrival <= latest and taker.permits == room.permits and not offered[taker.permit]
    elseif place.fair or not place.bucket or place.permits ~= room.permits or place.ticket + 0 > latest then
      return false
    elseif place.summoned then
      offered[place.offer or -1], rank = true, rank + 1
    elseif not offered[place.permit] and isFree(key, room, place) then
      grant(key, room, owner, place, proposal)
    else
      latest, rank = math.min(latest, passableUntil(place, proposal)), rank + 1
    end
  end
end

-- serve gives what room key has to the first places, as far as they come before
-- `taker`, if there is one. It returns the room, in which `first` is the owner of the
-- first place that is still in the way, and `stopped` says that it found no room.
local function serve(key, proposal, taker)
  local room, rank = roomOf(key), 0
  if room.mode == 'permit' then
    if farBack(key, room, taker) then
      room.stopped, room.first, room.left = true, ownerAt(key, 0), PLACE_LEASE
      return room
    elseif serveAsked(key, room, proposal, taker) and isFree(key, room, taker) then
      return room
    end
  end
  -- Only a try cares who waits for a lock that is held exclusively.
  while room.mode ~= 'exclusive' or (taker and (taker.tries or room.promised > 0)) do
    local place, owner = placeAt(key, rank)
    if reached(taker, owner, place) then
      return room
    end
    local mayHave = not place.permit or not fits(key, room, place) or (not room.offered[place.permit] and isFree(key, room, place))
    if place.token and not mayHave then
      rank = rank + 1
    elseif not fits(key, room, place) then
      -- Only the next in line is told when a turn lapses. Otherwise the whole queue would come to look.
      room.stopped, room.first, room.left = true, room.first or owner, place.expires - nowMs
      return room
    elseif place.bucket and mayHave then
      grant(key, room, owner, place, proposal)
    elseif summon(key, room, owner, place) then
      rank = rank + 1
    end
  end
  return room
end
