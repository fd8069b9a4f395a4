-- The marker says who this node is, and from when it votes. docs/protocol.md
-- describes its fields.

local FORMAT = 1
local MARKER_FIELDS = {
  'format', 'identity', 'guard_ms', 'votes_from_us', 'stamp', 'audited_us', 'witness', 'evicts',
  'id', 'id_of', 'database', 'evicted', 'replicated', 'promoted', 'cause', 'young_until_us', 'floor_us',
  'told', 'rev', 'rosters', 'epoch',
}

local function unfit(reason)
  error('UNFIT ' .. reason, 0)
end

local function info(section)
  local text = try('INFO', section)
  if type(text) == 'table' then
    unfit('info ' .. text.err)
  end
  return function(name)
    local _, colon = find(text or '', '\n' .. name .. ':', 1, true)
    return colon and match(text, '^[^\r]*', colon + 1)
  end
end

-- describeServer reads what shows whether the server has kept its data (P1, P4).
local function describeServer()
  local server, replication, stats, memory = info('server'), info('replication'), info('stats'), info('memory')
  local run, history = server('run_id'), replication('master_replid')
  if (replication('role') or 'master') ~= 'master' then
    unfit('replica')
  elseif not CLUSTER and (server('redis_mode') or server('server_mode')) == 'cluster' then
    unfit('cluster')
  elseif not run and not history then
    unfit('anonymous')
  end
  local policy, evicted = memory('maxmemory_policy'), stats('evicted_keys')
  local mayEvict = policy and policy ~= 'noeviction' and memory('maxmemory') ~= '0'
  if mayEvict and not evicted and not IGNORE_EVICTION then
    unfit('evicts ' .. policy)
  end
  return {
    identity = (run or history) .. ':' .. (history or ''),
    witness = history and 'master_replid:' .. history,
    wasReplica = find(replication('master_replid2') or '', '[^0]') ~= nil,
    replicated = stats('total_net_repl_input_bytes') or '0',
    evicted = evicted or '0',
    mayEvict = mayEvict,
  }
end

local function processOf(identity)
  return match(identity, '^[^:]*')
end

-- lossOf says why the node may have forgotten since the marker was written, or nil.
local function lossOf(marker, server)
  local before = marker.id_of or marker.identity
  if not before then
    return 'empty'
  elseif marker.id and marker.database ~= DATABASE then
    return 'swap'
  elseif EPOCH ~= '' and (marker.epoch or EPOCH) ~= EPOCH then
    -- Sentinels can return to a former master that never noticed that it was replaced.
    return 'promotion'
  elseif TRUST_MARKER then
    return nil
  elseif before ~= server.identity and (server.wasReplica or server.replicated ~= (marker.replicated or '0')) then
    return 'promotion'
  elseif processOf(before) ~= processOf(server.identity) then
    return 'restart'
  elseif marker.id and marker.evicted ~= server.evicted and not IGNORE_EVICTION then
    return 'eviction'
  end
  -- A replication id also changes when a backlog is made or freed, which loses nothing.
end

-- Rosters are lines of number, the time at which they settle or 0, and their seats.
local function parseRosters(text)
  local rosters, at = {}, 1
  while true do
    local _, last, number, settles, seats = find(text or '', '^(%S+) (%d+) ([^\n]*)\n', at)
    if not last then
      return rosters
    end
    rosters[#rosters + 1], at = { number = number, settles = tonumber(settles), seats = seats }, last + 1
  end
end

-- putRosters drops the rosters that a settled one hides. None settles after `latest`.
local function putRosters(marker, rosters, now, latest)
  local lines = {}
  for _, roster in ipairs(rosters) do
    if roster.settles > 0 and roster.settles <= now then
      lines = {}
    end
    lines[#lines + 1] = roster.number .. ' ' .. digits(math.min(roster.settles, latest)) .. ' ' .. roster.seats .. '\n'
  end
  local text = table.concat(lines)
  if text ~= marker.rosters then
    marker.rosters, marker.rev = text, digits(marker.rev + 1)
  end
end

-- saveMarker gives the marker the stamp of its contents, and writes what has changed.
-- A stamp is the start of the node's id, and a digest.
local function saveMarker(marker)
  marker.stamp = string.sub(marker.id, 1, 8) .. string.sub(redis.sha1hex(table.concat(
    { marker.id, marker.rev, marker.guard_ms, marker.young_until_us, marker.floor_us, marker.told }, ' ')), 1, 16)
  local changes = {}
  for i, name in ipairs(MARKER_FIELDS) do
    if marker[name] ~= (marker.stored[i] or nil) and name ~= 'audited_us' then
      changes[#changes + 1], changes[#changes + 2] = name, marker[name]
      marker.stored[i] = marker[name]
    end
  end
  if changes[1] and not READ_ONLY then
    -- A node that is out of memory allows any write after one that cannot grow.
    call('HDEL', MARKER, 'audited_us')
    call('HSET', MARKER, unpack(changes))
  end
  if marker.witness ~= '' and not READ_ONLY and not TRUST_MARKER then
    try('HSET', MARKER, 'audited_us', marker.audited_us)
  end
end

-- auditMarker compares the marker with the server, and brings it up to date (P1, R1).
-- `votedAs` is the id under which the client has seen this node vote, if it has.
local function auditMarker(now, votedAs)
  local marker = { stored = call('HMGET', MARKER, unpack(MARKER_FIELDS)) }
  for i, name in ipairs(MARKER_FIELDS) do
    marker[name] = marker.stored[i] or nil
  end
  if tonumber(marker.format or FORMAT) > FORMAT then
    unfit('format ' .. marker.format)
  end
  local server = not TRUST_MARKER and describeServer()
    or { identity = marker.identity or redis.sha1hex(digits(now) .. table.concat(ARGV)) .. ':' }
  marker.format, marker.guard_ms = digits(FORMAT), marker.guard_ms or GUARD
  local latest = now + math.ceil(VOTING_AGE * math.max(marker.guard_ms / GUARD, 1))

  -- The first release keeps `identity` and `votes_from_us` by itself, and knows of
  -- restarts but not of evictions or swaps. It also starts over when no data was lost,
  -- which `young_until_us` ignores.
  local loss = lossOf(marker, server)
  if loss == 'swap' or loss == 'eviction' or (loss and (marker.identity ~= server.identity or EPOCH ~= '')) then
    marker.votes_from_us = digits(latest)
  end
  marker.epoch = EPOCH ~= '' and EPOCH or marker.epoch
  if loss or not marker.id then
    marker.id = READ_ONLY and '' or string.sub(redis.sha1hex(server.identity .. DATABASE .. digits(now)), 1, 16)
    marker.cause, marker.database, marker.evicted = loss or 'empty', DATABASE, server.evicted or '0'
    marker.promoted = (server.wasReplica or (server.replicated or '0') ~= '0') and '1' or '0'
    marker.young_until_us, marker.floor_us, marker.told = marker.votes_from_us, marker.floor_us or '0', '0'
    marker.rev, marker.rosters = '0', ''
  end
  if not TRUST_MARKER or not marker.id_of then
    local watched = server.mayEvict or (server.evicted or '0') ~= marker.evicted
    marker.identity, marker.id_of, marker.replicated = server.identity, server.identity, server.replicated or '0'
    marker.witness, marker.evicts = server.witness or '', watched and '\nevicted_keys:' .. marker.evicted .. '\r' or ''
  end

  -- A time beyond `latest` was written by a clock that has since been set back.
  marker.votes_from_us = digits(math.min(marker.votes_from_us, latest))
  marker.young_until_us = digits(math.min(marker.young_until_us, marker.votes_from_us))
  putRosters(marker, parseRosters(marker.rosters), now, latest)
  if votedAs ~= '' and votedAs ~= marker.id then
    marker.told = '1'
  end
  marker.audited_us = digits(now)
  saveMarker(marker)
  return marker
end

local function requireGuard(marker)
  if marker.guard_ms ~= GUARD and not READ_ONLY then
    unfit('guard ' .. marker.guard_ms)
  end
end

local function standingOf(marker)
  return {
    marker.stamp, marker.id, processOf(marker.id_of), marker.cause, marker.rosters, tonumber(marker.guard_ms),
    tonumber(marker.young_until_us), tonumber(marker.floor_us), tonumber(marker.promoted), tonumber(marker.told),
  }
end
