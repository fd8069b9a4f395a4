-- Each waiter has a place in its lock's queue: a sorted set by time of arrival, and a
-- hash with the details, where that time is stored as `ticket`. A place is a take that
-- stands until there is room for it. Queues decide order, never safety (P16).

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
  call('HDEL', PLACES .. key, owner)
  return true
end

local function ownerAt(key, rank)
  local front = fronts[key]
  if not front or rank > front.last then
    front = call('ZRANGE', QUEUE .. key, '0', digits(4 * rank))
    fronts[key], front.last = front, 4 * rank
  end
  return front[rank + 1]
end

-- nodeID is the start of this node's id, which each place records.
local nodeID = string.sub(stamp, 1, 8)

-- stands reports whether a place still counts. One that ends too late was written before the
-- clock was set back. One with another id came from a snapshot, and its waiter may be long gone.
local function stands(place)
  return math.min(place.expires, place.yields or math.huge) > nowMs and (place.ends or 0) < nowMs + 2 * PLACE_LEASE
    and (place.node or nodeID) == nodeID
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
    if place and stands(place) then
      return place, owner
    end
    dropPlace(key, owner)
  end
end

local function earlier(arrival, owner, otherArrival, otherOwner)
  return arrival < otherArrival or (arrival == otherArrival and owner < otherOwner)
end

-- tell sends a waiter a message, and reports false if that shows it to be gone.
local function tell(owner, place, message)
  return not place.listens or try('PUBLISH', WAKE .. match(owner, '^(.*):'), owner .. message) ~= 0 or place.fair
end
