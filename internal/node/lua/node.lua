-- Who this node is and whether it votes. Every script starts with this file.
--
-- A script has no rollback, so each operation reads and checks before it writes.
-- Numbers are written with digits() or kept as the text they came in: tostring
-- keeps only 14 digits.

local call, tonumber = redis.call, tonumber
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

local server, replication = call('INFO', 'server'), call('INFO', 'replication')
local runID = field(server, 'run_id')
-- A restart changes run_id; having been a replica changes master_replid.
local identity = runID .. ':' .. field(replication, 'master_replid')

local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]
local nowMs = math.floor(now / 1000)

-- unfitness says why the server itself may never vote (P4). Reading the memory
-- section is slow, so only some calls audit.
local function unfitness(audit, mayEvict)
  if field(replication, 'role') ~= 'master' then
    return 'replica'
  end
  if not audit then
    return nil
  end
  if (field(server, 'redis_mode') or field(server, 'server_mode')) == 'cluster' then
    return 'cluster'
  end
  local memory = call('INFO', 'memory')
  local policy = field(memory, 'maxmemory_policy')
  if not mayEvict and field(memory, 'maxmemory') ~= '0' and policy ~= 'noeviction' then
    return 'evicts ' .. policy
  end
end

local function mark(guard, votesFrom)
  call('HSET', MARKER, 'format', FORMAT, 'identity', identity, 'guard_ms', guard, 'votes_from_us', votesFrom)
end

-- standing compares the marker with the identity (P1). It returns a reason not to
-- vote, or nil, the time from which the node votes, and whether anybody may be
-- waiting for any lock.
local function standing(guard, votingAge)
  local marker = call('HMGET', MARKER, 'format', 'identity', 'guard_ms', 'votes_from_us', 'waiters_until_ms')
  if marker[1] and tonumber(marker[1]) > FORMAT then
    return 'format ' .. marker[1]
  end
  if marker[3] and marker[3] ~= guard then
    return 'guard ' .. marker[3]
  end
  if marker[2] ~= identity then
    marker[4] = digits(now + votingAge)
    mark(guard, marker[4])
  end
  return nil, marker[4], marker[5] and tonumber(marker[5]) > nowMs
end

local function refuse(reason)
  return { err = 'UNFIT ' .. reason }
end
