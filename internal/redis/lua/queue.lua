-- Each waiter has a place in its lock's queue: a sorted set by ticket, and a hash with
-- the details. A place is a take that stands until there is room for it. Queues decide
-- order, never safety (P16).

-- changed has the keys whose holders have changed, for their watchers.
local changed = {}

local json = rawget(_G, 'cjson')
if not json then
  --include json
end

-- Each take of a batch goes past the same first places, so they are read once. By key,
-- `fronts` has the first owners and `places` their takes, until those change.
local fronts, places = {}, {}

local function forgetPlace(key, owner)
  fronts[key] = nil
  if places[key] then
    places[key][owner] = nil
  end
end

-- dropPlace reports whether the owner had a place.
local function dropPlace(key, owner)
  if call('ZREM', QUEUE .. key, owner) == 0 then
    return false
  end
  forgetPlace(key, owner)
  return call('HDEL', PLACES .. key, owner) >= 0
end

local function ownerAt(key, rank)
  local front = fronts[key]
  if not front or rank > front.last then
    front = call('ZRANGE', QUEUE .. key, '0', digits(8 * rank))
    fronts[key], front.last = front, 8 * rank
  end
  return front[rank + 1]
end

-- placeAt returns the live place with the given rank and its owner, if there is one.
local function placeAt(key, rank)
  while true do
    local owner = ownerAt(key, rank)
    if not owner or owner == WATCHED then
      return nil
    end
    places[key] = places[key] or {}
    local place = places[key][owner]
    if not place then
      local record = call('HGET', PLACES .. key, owner)
      place = record and json.decode(record)
      places[key][owner] = place
    end
    -- A place that ends too late was written before the clock was set back.
    if place and math.min(place.expires, place.yields or math.huge) > nowMs and (place.ends or 0) < nowMs + 2 * PLACE_LEASE then
      return place, owner
    end
    dropPlace(key, owner)
  end
end

local function earlier(ticket, owner, otherTicket, otherOwner)
  return ticket < otherTicket or (ticket == otherTicket and owner < otherOwner)
end

-- tell sends a waiter a message, and reports false if that shows it to be gone.
local function tell(owner, place, message)
  return not place.listens or try('PUBLISH', WAKE .. match(owner, '^(.*):'), owner .. message) ~= 0 or place.fair
end

-- fences has the buckets that have been read.
local fences = {}

local function fenceOf(bucket)
  fences[bucket] = fences[bucket] or tonumber(call('HGET', FENCE, bucket) or 0)
  return fences[bucket]
end

local function raiseFence(bucket, token, text)
  if token > fenceOf(bucket) then
    call('HSET', FENCE, bucket, text)
    fences[bucket] = token
  end
end

-- floorOf is the highest token that a new entry of the given mode conflicts with. No
-- writer has come since any of the readers, whose own tokens need no order.
local function floorOf(bucket, mode, holder)
  if holder and mode == 'shared' and holder.mode == 'shared' and ticketOf(holder.owner) then
    return holder.token - 1
  end
  return fenceOf(bucket)
end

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

-- offer chooses a permit for a waiter whose own is taken. Nodes in the same state
-- choose the same.
local function offer(key, room, want)
  local holders = semaphoreOf(key, want.permits)
  for i = 0, want.permits - 1 do
    local permit = ((want.offer or want.permit) + i) % want.permits
    if not holders[permit] and not room.offered[permit] then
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
  local entry = {
    owner = owner, mode = place.mode, permit = place.permit, permits = place.permits,
    holds = '1', token = digits(token), at = nowMs - (place.age or 0), label = place.label,
    left = math.min(place.ttl, place.ends - nowMs),
  }
  dropPlace(key, owner)
  raiseFence(place.bucket, token, entry.token)
  addEntry(key, entry, entry.left)
  if tell(owner, place, '\ngrant\n' .. place.serial .. '\n' .. entry.token .. '\n' .. digits(now) .. '\n' .. stamp) then
    room.holder, room.mode, room.permits, changed[key] = room.holder or entry, entry.mode, entry.permits, true
  else
    removeEntry(key, owner, entry.permit)
  end
end

-- summon keeps room for a waiter that must ask again: it wants several names or another
-- permit, or its place does not say what to write. Unless it is fair, it has one turn.
local function summon(key, room, owner, place)
  local permit = place.permits and offer(key, room, place)
  if not place.summoned or permit ~= place.offer then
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
  return true
end

-- serve gives what room key has to the first places, as far as they come before
-- `taker`, if there is one. It returns the room, in which `first` is the owner of the
-- first place that is still in the way, and `stopped` says that it found no room.
local function serve(key, proposal, taker)
  local room, rank = roomOf(key), 0
  -- Only a try cares who waits for a lock that is held exclusively.
  while room.mode ~= 'exclusive' or (taker and (taker.tries or room.promised > 0)) do
    local place, owner = placeAt(key, rank)
    if not place or (taker and (owner == taker.owner or earlier(taker.ticket, taker.owner, tonumber(place.ticket), owner))) then
      return room
    end
    local mayHave = not place.permit or not fits(key, room, place)
      or (not (room.mode and semaphoreOf(key, place.permits)[place.permit]) and permitIsFree(key, place.permit))
    if place.token and not mayHave then
      rank = rank + 1
    elseif not fits(key, room, place) then
      -- Only the next in line is told when a turn lapses. Otherwise the whole queue would come to look.
      room.stopped, room.first, room.left = true, room.first or owner, place.expires - nowMs
      return room
    elseif place.bucket and mayHave then
      grant(key, room, owner, place, proposal)
    elseif summon(key, room, owner, place) then
      room.first, rank = room.first or owner, rank + 1
      room.left = room.left or math.min(place.expires, place.yields or place.expires) - nowMs
    end
  end
  return room
end
