-- Runs a batch of operations, each of which is idempotent (P13). ARGV is
--
--   n, and n arguments for plain releases: owner, token and key, for each key of each;
--
-- and then, unless those are the whole batch,
--
--   the stamp that the client knows, the call's deadline, its connection's key, the id
--   under which the client saw this node vote, and groups of operations with equal terms.
--
-- A group is 'plain' or a count of operations, a count of arguments, TTL, label, terms, and the
-- arguments. The reply is the node's time, its standing if the client lacks that, and
-- an answer for each operation.
--
-- Redis defines a script's functions anew for each call. So this file serves only
-- what a free lock needs, and loads the rest when some operation calls for it. Its two
-- functions capture no variable, which would cost an allocation each.
-- Keys are not declared in KEYS, where one that the ACL forbids would fail them all.

-- enter reads the clock, and makes sure that the marker tells the truth (P1). It
-- returns the time, the stamp, and the standing unless the client knows it.
local function enter(known, votedAs)
  local AUDIT_EVERY, call, try = 100000, redis.call, redis.pcall
  local clock = call('TIME')
  local now = clock[1] * 1000000 + clock[2]
  local marker = call('HMGET', MARKER, 'stamp', 'audited_us', 'witness', 'evicts')
  local stamp, audited, witness, evicts = marker[1], marker[2], marker[3], marker[4]
  if stamp and stamp == (known or stamp) then
    if TRUST_MARKER then
      return now, stamp
    end
    -- An audit costs more than the rest of a call. Between two, it is enough that the
    -- node is a master with the same replication id, which no restart preserves.
    local since, find = now - (audited or 0), string.find
    local replication = since >= 0 and since < AUDIT_EVERY and call('INFO', 'replication')
    if replication and find(replication, witness, 1, true) and find(replication, 'role:master', 1, true)
      and (evicts == '' or IGNORE_EVICTION or find(call('INFO', 'stats'), evicts, 1, true)) then
      return now, stamp
    end
  end
  --include text
  --include marker
  local audit = auditMarker(now, votedAs)
  requireGuard(audit)
  return now, audit.stamp, audit.stamp ~= known and standingOf(audit)
end

-- contended runs the operations that need more than a free key, and then passes on
-- the keys that were vacated.
local function contended(now, stamp, jobs, vacated, reply)
  local ARGV, call, try, tonumber, type = ARGV, redis.call, redis.pcall, tonumber, type
  --include text
  --include hash
  --include entry
  --include permit
  --include fence
  --include watch
  --include queue
  --include serve
  --include jobs
  runJobs(jobs, vacated, reply)
end

local ARGV, call, try, tonumber, type = ARGV, redis.call, redis.pcall, tonumber, type
local lastRelease = 1 + ARGV[1]
-- The nils give a table room for a small batch, so that it need not grow.
local reply, answers, now, stamp, connection = { 0, 0, nil, nil }, 2, nil, nil, nil
if ARGV[lastRelease + 1] then
  local deadline = ARGV[lastRelease + 2]
  local standing
  now, stamp, standing = enter(ARGV[lastRelease + 1], ARGV[lastRelease + 4])
  -- The client has given up on a call this late, and may have undone it already (P8).
  if deadline ~= '' and now > deadline + 0 then
    return { err = string.format('LATE %.0f', now) }
  end
  reply[1], reply[2], connection = now, standing or 0, ARGV[lastRelease + 3]
end

-- If none of the keys in `probes` exists, then no take meets a holder, and nobody
-- waits for or watches any of the batch's locks.
local probes, probed = { connection, nil, nil, nil }, connection and 1 or 0
for at = 2, lastRelease, 3 do
  local key = ARGV[at + 2]
  local removed = try('HDEL', key, ARGV[at])
  if removed ~= 1 and removed ~= 0 then
    -- A replica refuses the whole call, which sends the client in search of the master.
    if string.find(removed.err, 'READONLY', 1, true) then
      return removed
    end
    removed = string.find(removed.err, 'WRONGTYPE', 1, true) and 0 or { 'failed', removed.err }
  end
  answers, probed = answers + 1, probed + 1
  reply[answers], probes[probed] = removed, QUEUE .. key
end

local firstGroup, last = lastRelease + 5, #ARGV
local buckets, takes, group = connection and { nil, nil }, 0, firstGroup
while group <= last do
  local following = group + GROUP_HEADER + ARGV[group + 1]
  if ARGV[group] == 'plain' then
    for at = group + GROUP_HEADER, following - 1, 4 do
      local key = ARGV[at + 2]
      probes[probed + 1], probes[probed + 2], probed = key, QUEUE .. key, probed + 2
      takes = takes + 1
      buckets[takes] = ARGV[at + 3]
    end
  end
  group = following
end

local quiet = try('EXISTS', unpack(probes, 1, probed)) == 0
if not quiet and connection and call('EXISTS', connection) == 1 then
  return { err = 'CLOSED the client has given up on this connection' }
end

-- A job is a group, the first and last of some of its arguments, and where their
-- answers go. `vacated` has the positions of the releases that somebody waits for.
local jobs, vacated
if not quiet then
  for at = 2, lastRelease, 3 do
    if probed == 1 or try('EXISTS', QUEUE .. ARGV[at + 2]) == 1 then
      vacated = vacated or {}
      vacated[#vacated + 1] = at
    end
  end
end

-- A plain take is for one key, exclusively. `used` has the buckets that an earlier
-- one has met: what was read of such a bucket, or of its keys, may be out of date.
local fences, used, raised, raises, entryEnd
if takes > 0 then
  fences, used, raised, raises = call('HMGET', FENCE, unpack(buckets, 1, takes)), {}, { nil, nil }, 0
  entryEnd = string.format(' at=%.0f', (now - now % 1000) / 1000)
end
takes, group = 0, firstGroup
while group <= last do
  local first = group + GROUP_HEADER
  local following = first + ARGV[group + 1]
  if ARGV[group] == 'plain' then
    local ttl, label, ceiling = ARGV[group + 2], ARGV[group + 3], now + MAX_LEAD
    for at = first, following - 1, 4 do
      local owner, text, key, bucket = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]
      -- Arithmetic parses a number once, and tonumber does so twice.
      local token = text + 0
      takes, answers = takes + 1, answers + 1
      local fence = fences[takes]
      local taken = not used[bucket] and token <= ceiling and (not fence or token > fence + 0)
        and (quiet or try('EXISTS', key, QUEUE .. key) == 0)
        and try('HSET', key, owner, 'holds=1 h0=' .. text .. entryEnd .. label) == 1
      -- There is no rollback, and an entry with no expiry would never end.
      if taken and try('PEXPIRE', key, ttl) ~= 1 then
        taken = not call('HDEL', key, owner)
      end
      used[bucket], reply[answers] = true, token
      if taken then
        raised[raises + 1], raised[raises + 2], raises = bucket, text, raises + 2
      else
        jobs = jobs or {}
        jobs[#jobs + 1] = { group, at, at + 3, answers }
      end
    end
  else
    jobs = jobs or {}
    jobs[#jobs + 1] = { group, first, following - 1, answers + 1 }
    for _ = 1, tonumber(ARGV[group]) do
      answers = answers + 1
      reply[answers] = 0
    end
  end
  group = following
end
if raises and raises > 0 then
  local written = try('HSET', FENCE, unpack(raised, 1, raises))
  if type(written) == 'table' then
    for i = 3, answers do
      reply[i] = { 'failed', written.err }
    end
    return reply
  end
end

if not now and vacated then
  -- A release needs no standing, but the grants that follow from it do.
  local entered
  entered, now, stamp = pcall(enter, nil, '')
  vacated = entered and vacated
end
if jobs or vacated then
  contended(now, stamp, jobs or {}, vacated or {}, reply)
end
return reply
