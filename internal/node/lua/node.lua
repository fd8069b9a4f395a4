-- Who this node is and whether it votes. Every script starts with this file.
--
-- A script has no rollback, so each operation reads and checks before it writes.
-- Numbers are written with digits() or kept as the text they came in: tostring
-- keeps only 14 digits.

local call, try, tonumber, type = redis.call, redis.pcall, tonumber, type
local find, match, format = string.find, string.match, string.format

local FORMAT = 1
local MARKER = '__redlock__:node'

local function digits(number)
  return format('%.0f', number)
end

local function field(info, name)
  local _, colon = find(info, '\n' .. name .. ':', 1, true)
  return colon and match(info, '^[^\r]*', colon + 1)
end

local replication, clock = call('INFO', 'replication'), call('TIME')
local now = clock[1] * 1000000 + clock[2]
local nowMs = (now - now % 1000) / 1000

-- A restart changes run_id; that, or having been a replica, changes master_replid.
local function identify(server)
  return field(server, 'run_id') .. ':' .. field(replication, 'master_replid')
end

-- audit says why the server may never vote (P4), or returns nil and its identity.
local function audit(mayEvict)
  local server, memory = call('INFO', 'server'), call('INFO', 'memory')
  local policy = field(memory, 'maxmemory_policy')
  if field(replication, 'role') ~= 'master' then
    return 'replica'
  elseif (field(server, 'redis_mode') or field(server, 'server_mode')) == 'cluster' then
    return 'cluster'
  elseif not mayEvict and field(memory, 'maxmemory') ~= '0' and policy ~= 'noeviction' then
    return 'evicts ' .. policy
  end
  return nil, identify(server)
end

local function mark(identity, guard, votesFrom)
  call('HSET', MARKER, 'format', FORMAT, 'identity', identity, 'guard_ms', guard, 'votes_from_us', votesFrom)
end

-- standing compares the marker with the identity (P1). It returns a reason not to
-- vote; or nil, the identity, the time from which the node votes, and whether
-- anybody may be waiting for any lock.
--
-- An audit costs as much as the rest of a small call, so `known` may give the
-- identity that a recent one found on this connection. It is believed only while
-- the node is a master with that replication id, which no restart preserves.
local function standing(known, guard, votingAge, mayEvict)
  local unfit, identity = nil, known
  if known == '' or not find(replication, 'role:master', 1, true)
    or not find(replication, 'master_replid' .. string.sub(known, -41), 1, true) then
    unfit, identity = audit(mayEvict)
    if unfit then
      return unfit
    end
  end
  local marker = call('HMGET', MARKER, 'format', 'identity', 'guard_ms', 'votes_from_us', 'waiters_until_ms')
  if marker[1] and tonumber(marker[1]) > FORMAT then
    return 'format ' .. marker[1]
  elseif marker[3] and marker[3] ~= guard then
    return 'guard ' .. marker[3]
  elseif marker[2] ~= identity then
    marker[4] = digits(now + votingAge)
    mark(identity, guard, marker[4])
  end
  return nil, identity, marker[4], marker[5] and tonumber(marker[5]) > nowMs
end

local function refuse(reason)
  return { err = 'UNFIT ' .. reason }
end
