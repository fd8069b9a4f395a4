-- The clients that wait for a lock each have a place in its queue: a sorted set
-- by ticket, and a hash with the details. Queues decide order, never safety.

local WAKE = '__redlock__:wake:'
local STOP, NEXT, DROP = 1, 2, 3
-- A reader looks past only so many others for a writer, or a crowd of them would
-- cost the square of its size. They are all about to be let in anyway.
local READERS_PASSED = 16
-- REFRESH is how soon, in ms, a waiter looks again by itself.
local REFRESH = 1500

local function dropPlace(key, id)
  call('ZREM', QUEUE .. key, id)
  call('HDEL', PLACES .. key, id)
end

-- walk visits the live places of key in order, until visit says STOP.
local function walk(key, visit)
  local rank = 0
  while true do
    local id = call('ZRANGE', QUEUE .. key, rank, rank)[1]
    if not id then
      return
    end
    local record = call('HGET', PLACES .. key, id)
    local place = record and cjson.decode(record)
    local step = place and place.expires > nowMs and visit(id, place, rank) or DROP
    if step == STOP then
      return
    elseif step == NEXT then
      rank = rank + 1
    else
      dropPlace(key, id)
    end
  end
end

local function notify(id, place)
  return place.listens and try('PUBLISH', WAKE .. match(id, '^(.*):'), id)
end

-- summon tells a waiter that its turn has come, and reports whether to keep the
-- lock for it. Unless it asked for fairness, it has only `turn` ms to come.
local function summon(key, id, place)
  local heard = notify(id, place)
  if place.fair then
    return true
  elseif not place.turn or (place.listens and (type(heard) ~= 'number' or heard == 0)) then
    return false
  end
  if place.expires > nowMs + place.turn then
    place.expires = nowMs + place.turn
    call('HSET', PLACES .. key, id, cjson.encode(place))
  end
  return true
end

local function admits(holder, mode)
  return not holder or (mode ~= 'exclusive' and mode == holder.mode)
end

-- ahead returns the earlier place that a take must leave the lock to, if any.
local function ahead(key, terms, holder)
  local ticket, firstID, first = terms.ticket and tonumber(terms.ticket), nil, nil
  walk(key, function(id, place, rank)
    if id == terms.place or (ticket and tonumber(place.ticket) > ticket) then
      return STOP
    elseif terms.mode == 'shared' and place.mode == 'shared' then
      return (terms.fair or rank < READERS_PASSED) and NEXT or STOP
    elseif admits(holder, place.mode) and not summon(key, id, place) then
      return DROP
    end
    firstID, first = id, place
    return STOP
  end)
  return firstID, first
end

-- wake summons the first waiter that can have key now, or the first run of
-- readers, on behalf of somebody who has just got out of the way. It wakes
-- nobody who was not blocked by them: not those behind their own place, and no
-- readers for a reader.
local function wake(key, terms)
  local holder, looked, wokeReaders = nil, terms.ttl, false
  walk(key, function(id, place, rank)
    local reader = place.mode == 'shared'
    if id == terms.place or (wokeReaders and not reader) then
      return STOP
    elseif reader and terms.mode == 'shared' then
      return rank < READERS_PASSED and NEXT or STOP
    end
    if not looked then
      holder, looked = occupant(key), true
    end
    if not admits(holder, place.mode) then
      -- The waiter may be timing a reader that has left, and the one that stays be dead.
      if terms.op == 'release' and holder.mode == 'shared' and holder.left < REFRESH then
        notify(id, place)
      end
      return STOP
    elseif not summon(key, id, place) then
      return DROP
    end
    wokeReaders = reader
    return reader and NEXT or STOP
  end)
end

-- passOn tells the next listener that key is free, though not for long.
local function passOn(key)
  walk(key, function(id, place)
    if not place.listens then
      return NEXT
    end
    return summon(key, id, place) and STOP or DROP
  end)
end

-- queue takes or refreshes a place. A waiter for several names reserves those that
-- are free for one turn only: whoever holds the others may need them to finish.
local function queue(terms, id, first, last)
  local free, anyHeld = {}, false
  for i = first, last do
    free[i] = first == last or call('EXISTS', ARGV[i]) == 0
    anyHeld = anyHeld or not free[i]
  end
  call('HSET', MARKER, 'waiters_until_ms', digits(nowMs + terms.ttl))
  for i = first, last do
    local key, reserve = ARGV[i], anyHeld and free[i]
    store(PLACES .. key, id, cjson.encode({
      mode = terms.mode,
      ticket = terms.ticket,
      expires = nowMs + (reserve and not terms.fair and (terms.turn or 0) or terms.ttl),
      turn = terms.turn,
      listens = not reserve and terms.listens,
      fair = terms.fair,
    }), terms.ttl, true)
    call('ZADD', QUEUE .. key, terms.ticket, id)
    call('PEXPIRE', QUEUE .. key, terms.ttl)
    if reserve then
      passOn(key)
    end
  end
  return 1
end
