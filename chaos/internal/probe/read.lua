-- Reads a node's role, its vote and its locks, in one step. It writes nothing.
-- A lock is a string or a hash that has a TTL.
local max_entries, max_text = tonumber(ARGV[1]), tonumber(ARGV[2])

local replication = redis.call('INFO', 'replication')
local clock = redis.call('TIME')

-- votes_from returns when the node is past its restart guard and has a settled seat. That
-- is '' without a marker, and 'unseated' while no committed roster has a seat for it.
local function votes_from()
  local marker = redis.pcall('HMGET', '__redlock__:node', 'votes_from_us', 'young_until_us', 'id', 'rosters')
  local young_until, id, rosters = marker[2] or marker[1], marker[3], marker[4]
  if not young_until or not id then -- The first release kept no roster.
    return young_until or ''
  end
  local seated
  for settles, seats in string.gmatch(rosters or '', '%S+ (%d+) ([^\n]*)\n') do
    if not string.find(seats, '"id":"' .. id .. '"', 1, true) then
      seated = nil
    elseif settles ~= '0' then
      seated = seated or tonumber(settles)
    end
  end
  return seated and math.max(seated, tonumber(young_until)) or 'unseated'
end

local entries = {}
local function add(name, ttl, owner, value)
  -- A reader's entry, or a permit's, may expire before its key and stay in it.
  local expires = string.match(value, '^holds=%d+ h0=%d+ at=%d+ until=(%d+)')
  ttl = expires and math.min(ttl, expires - math.floor(clock[1] * 1000 + clock[2] / 1000)) or ttl
  if ttl >= 0 and #entries < max_entries then
    local label = string.match(value, ' label=(.*)') or ''
    entries[#entries + 1] = { name:sub(1, max_text), ttl, owner:sub(1, max_text), label:sub(1, max_text) }
  end
end

local function read(name)
  local ttl, kind = redis.call('PTTL', name), redis.call('TYPE', name).ok
  if ttl < 0 or name:sub(1, 12) == '__redlock__:' then
    return
  elseif kind == 'string' then
    add(name, ttl, redis.call('GETRANGE', name, 0, max_text), '')
  elseif kind == 'hash' then
    local fields = redis.call('HSCAN', name, 0, 'COUNT', max_entries)[2]
    for i = 1, #fields, 2 do
      add(name, ttl, fields[i], fields[i + 1])
    end
  end
end

-- The names that matter most come first, so that other keys cannot crowd them out.
local seen = {}
for _, names in ipairs({ { unpack(ARGV, 3) }, redis.call('SCAN', 0, 'COUNT', 2 * max_entries)[2] }) do
  for _, name in ipairs(names) do
    if not seen[name] then
      seen[name] = true
      read(name)
    end
  end
end

return {
  string.match(replication, 'role:(%a+)'),
  string.match(replication, 'master_link_status:(%a+)') or '',
  clock[1], clock[2],
  votes_from(),
  entries,
}
