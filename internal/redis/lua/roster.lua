-- A change of roster (R6 to R12), and the copy that a joining node gets first.

local function hold(rosters, number, seats)
  local at = #rosters + 1
  while at > 1 and rosters[at - 1].number >= number do
    at = at - 1
  end
  if not rosters[at] or rosters[at].number ~= number then
    table.insert(rosters, at, { number = number, settles = 0, seats = seats })
  end
  return rosters[at]
end

local function saveRosters(marker, rosters)
  putRosters(marker, rosters, now, math.huge)
  saveMarker(marker)
  return 1
end

-- adoptGuard corrects a guard that some other client gave the node (R11).
local function adoptGuard(marker)
  if marker.guard_ms ~= GUARD then
    marker.guard_ms, marker.votes_from_us = GUARD, digits(now + VOTING_AGE)
    marker.young_until_us = marker.votes_from_us
  end
end

-- look answers with how many seconds the server has run, or -1 if it does not say. It
-- fails on a server that refuses writes, which could take no part in a change.
function commands.look()
  call('HDEL', MARKER, 'audited_us')
  return not TRUST_MARKER and tonumber(info('server')('uptime_in_seconds') or -1) or -1
end

-- volunteer answers 1 unless another client has done so within its own ttl.
function commands.volunteer(_, client, ttl)
  local key = RESERVED .. 'volunteer'
  if (call('HGET', key, 'client') or client) ~= client then
    return 0
  end
  call('HDEL', key, 'client') -- A node that is out of memory allows any write after this.
  store(key, 'client', client, tonumber(ttl), true)
  return 1
end

function commands.propose(marker, id, number, seats)
  local rosters = parseRosters(marker.rosters)
  local highest = rosters[#rosters]
  if marker.id ~= id or (highest and highest.number > number) then
    return 0
  end
  local roster = hold(rosters, number, seats)
  if not highest and tonumber(match(number, '^%d+')) == 1 then
    roster.settles = now
    adoptGuard(marker)
  end
  return saveRosters(marker, rosters)
end

-- commit with a floor is Init's, and ends the wait for the guard and for the roster.
function commands.commit(marker, id, number, seats, floor)
  local rosters = parseRosters(marker.rosters)
  if marker.id ~= id then
    return 0
  end
  local roster = hold(rosters, number, seats)
  if rosters[1] == roster and rosters[2] and rosters[2].settles > 0 and rosters[2].settles <= now then
    return 0
  end
  adoptGuard(marker)
  if roster.settles == 0 then
    roster.settles = now + VOTING_AGE
  end
  if floor ~= '0' then
    roster.settles = math.min(roster.settles, now)
    marker.votes_from_us = digits(math.min(marker.votes_from_us, now))
    marker.young_until_us = digits(math.min(marker.young_until_us, now))
    marker.floor_us = digits(math.max(marker.floor_us, floor))
  end
  return saveRosters(marker, rosters)
end

function commands.fence()
  return sample(FENCE, 1000000) or {}
end

-- raise takes pairs of bucket and token.
function commands.raise(_, ...)
  local given, buckets, higher = { ... }, {}, {}
  for i = 1, #given, 2 do
    buckets[#buckets + 1] = given[i]
  end
  for i, fence in ipairs(call('HMGET', FENCE, unpack(buckets))) do
    if tonumber(given[2 * i]) > tonumber(fence or 0) then
      higher[#higher + 1], higher[#higher + 2] = given[2 * i - 1], given[2 * i]
    end
  end
  return higher[1] and call('HSET', FENCE, unpack(higher)) or 0
end

-- kept answers with a page of the entries that have no holder to restore them, and
-- with whether more follow. The latest come first, since the earliest get pruned.
function commands.kept(_, skipped, count)
  local members, found = call('ZRANGE', KEPT, -skipped - count, -skipped - 1), {}
  for _, member in ipairs(members) do
    local owner, key = match(member, '^([^\n]*)\n(.*)$')
    local value = try('HGET', key, owner)
    if type(value) == 'string' then
      found[#found + 1] = { key, '', call('PTTL', key), { owner, value } }
    end
  end
  return { found, #members == tonumber(count) and 1 or 0 }
end
