-- Runs a batch of operations in order. ARGV is
--
--   serial, the identity if recently audited, guard in ms, voting age in µs, flags, n,
--   the n keys of all takes, their n fence buckets,
--   and for each operation: terms (JSON), owner, and its token (a take) or its keys.
--
-- Keys are not declared in KEYS, where one that the ACL forbids would fail the
-- whole batch. Every operation is idempotent (P13).

local FENCE, PERMIT = '__redlock__:fence', '__redlock__:permit:'
local HEADER = 6
local ARGV, gsub = ARGV, string.gsub
local guard, flags, takeKeys = ARGV[3], ARGV[5], tonumber(ARGV[6])

local unfit, identity, votesFrom, anyWaiters = standing(ARGV[2], guard, ARGV[4], find(flags, 'e', 1, true))
if unfit then
  return refuse(unfit)
end

local floorText, floor = votesFrom, tonumber(votesFrom)
local votesIn = math.max(floor - now, 0)
if votesIn > 0 and find(flags, 'u', 1, true) then
  votesIn, floorText, floor = 0, '1', 1
end
local ceiling = now + guard * 500

-- Two calls serve all takes of the batch, and a third writes their fences.
local fences, allFree
if takeKeys > 0 then
  fences = call('HMGET', FENCE, unpack(ARGV, HEADER + takeKeys + 1, HEADER + 2 * takeKeys))
  allFree = redis.pcall('EXISTS', unpack(ARGV, HEADER + 1, HEADER + takeKeys)) == 0
end
local taken, raised, fenceWrites, vacated = {}, {}, {}, {}

local function permitKey(key, permit)
  return PERMIT .. permit .. ':' .. key
end

-- permitsTaken answers with a map of the permits, '1' for each that is free.
local function permitsTaken(key, terms)
  local map, soonest = {}, math.huge
  for permit = 0, terms.permits - 1 do
    local ttl = call('PTTL', permitKey(key, permit))
    map[permit + 1] = ttl == -2 and '1' or '0'
    soonest = ttl >= 0 and math.min(soonest, ttl) or soonest
  end
  return { 'busy', 'permit holders', soonest < math.huge and soonest or 0, table.concat(map) }
end

-- obstacle returns the answer that refuses a take of key, or nil and the key's holder.
local function obstacle(key, owner, terms)
  local holder = occupant(key)
  if holder then
    if holder.mode == 'data' then
      return { 'data', key }
    elseif holder.mode == 'foreign' then
      return { 'foreign', '', holder.left }
    elseif holder.permits ~= terms.permits and holder.owner ~= REVOKED then
      return { 'permits', '', holder.permits or 1 }
    elseif not admits(holder, terms.mode) then
      return { 'busy', holder.mode == 'shared' and 'readers' or holder.owner, holder.left }
    end
  end
  if terms.permits then
    local permit = permitKey(key, terms.permit)
    if call('EXISTS', permit) == 1 and not call('HGET', permit, owner) then
      return permitsTaken(key, terms)
    end
  end
  return nil, holder
end

-- restate rewrites an entry's hold count and, if it has one, its expiry.
local function restate(entry, holds, expires)
  local value = gsub(entry.value, '^holds=%d+', 'holds=' .. holds)
  return entry.expires and gsub(value, ' until=%d+', ' until=' .. digits(expires), 1) or value
end

local function lastAtLeast(key, ttl)
  if call('PTTL', key) < tonumber(ttl) then
    call('PEXPIRE', key, ttl)
  end
end

-- prolong makes an entry last at least terms.ttl. It never shortens.
local function prolong(key, owner, entry, terms)
  lastAtLeast(key, terms.ttl)
  if terms.permits then
    lastAtLeast(permitKey(key, terms.permit), terms.ttl)
  end
  if entry.expires then
    call('HSET', key, owner, restate(entry, terms.holds, math.max(entry.expires, nowMs + terms.ttl)))
  elseif match(entry.value, '%d+') ~= terms.holds then
    redis.pcall('HSET', key, owner, restate(entry, terms.holds)) -- for display only
  end
end

-- describe sets the text that surrounds h0 in the entries made on these terms.
local function describe(terms)
  terms.head = 'holds=' .. terms.holds .. ' h0='
  terms.tail = ' at=' .. digits(nowMs - (terms.age or 0))
    .. (terms.mode ~= 'exclusive' and ' until=' .. digits(nowMs + terms.ttl) or '')
    .. (terms.permits and ' permit=' .. terms.permit .. '/' .. terms.permits or '')
    .. (terms.label and ' label=' .. terms.label or '')
end

local NONE = {}

-- examine returns the answer that refuses a take, or nil, the owner's own entries
-- and the other holders, both by position.
local function examine(terms, owner, first, last)
  local own, holders = NONE, NONE
  for i = first, last do
    local key = ARGV[i]
    if not allFree or taken[key] or terms.permits then
      if own == NONE then
        own, holders = {}, {}
      end
      local refusal
      refusal, holders[i] = obstacle(key, owner, terms)
      own[i] = (refusal or holders[i]) and entryOf(key, owner)
      if refusal and (not own[i] or refusal[4]) then
        return refusal
      end
    end
  end
  if anyWaiters and terms.yields then
    for i = first, last do
      if not own[i] then
        local id, place = ahead(ARGV[i], terms, holders[i])
        if id then
          return { 'queued', id, place.expires - nowMs }
        end
      end
    end
  end
  return nil, own, holders
end

-- take answers h0, negated if the token was capped, or why it is refused.
local function take(terms, owner, first, last, tokenText)
  local refusal, own, holders = examine(terms, owner, first, last)
  if refusal then
    return refusal
  end
  local token = tonumber(tokenText)
  local capped = terms.proposed and token > ceiling
  local h0Text, h0 = floorText, floor
  for i = first, last do
    local seen = own[i] and own[i].h0 or raised[ARGV[i + takeKeys]] or fences[i - HEADER]
    local number = seen and tonumber(seen)
    if number and number > h0 then
      h0Text, h0 = seen, number
    end
  end
  for i = first, last do
    local key, bucket = ARGV[i], ARGV[i + takeKeys]
    taken[key] = true
    if terms.permits then
      store(permitKey(key, terms.permit), owner, '', terms.ttl)
    end
    if own[i] then
      prolong(key, owner, own[i], terms)
    else
      store(key, owner, terms.head .. h0Text .. terms.tail, terms.ttl, not holders[i])
    end
    local fence = raised[bucket] or fences[i - HEADER]
    if not capped and (not fence or (token > h0 and not own[i]) or token > tonumber(fence)) then
      local n = #fenceWrites
      raised[bucket], fenceWrites[n + 1], fenceWrites[n + 2] = tokenText, bucket, tokenText
    end
  end
  return capped and -h0 or h0
end

-- renew prolongs the owner's entries if all are there. It never creates one (P9).
local function renew(terms, owner, first, last)
  local own = {}
  for i = first, last do
    own[i] = entryOf(ARGV[i], owner)
    if not own[i] or (terms.permits and not call('HGET', permitKey(ARGV[i], terms.permit), owner)) then
      return 0
    end
  end
  for i = first, last do
    prolong(ARGV[i], owner, own[i], terms)
  end
  return 1
end

local function vacate(key, terms)
  if anyWaiters then
    vacated[#vacated + 1] = { key, terms }
  end
end

-- keep leaves the owner's entry for exactly terms.ttl, for a minimum hold.
local function keep(key, owner, terms)
  local entry = entryOf(key, owner)
  if not entry then
    return false
  end
  if entry.expires then
    lastAtLeast(key, terms.ttl)
  else
    call('PEXPIRE', key, terms.ttl)
  end
  if terms.permits and call('HGET', permitKey(key, terms.permit), owner) then
    call('PEXPIRE', permitKey(key, terms.permit), terms.ttl)
  end
  call('HSET', key, owner, restate(entry, 0, nowMs + terms.ttl))
  return true
end

local function release(terms, owner, first, last)
  local all = 1
  for i = first, last do
    local key, found = ARGV[i], nil
    if terms.ttl then
      found = keep(key, owner, terms)
    else
      found = onHash('HDEL', key, owner) == 1
      if terms.permits then
        call('HDEL', permitKey(key, terms.permit), owner)
      end
    end
    if found then
      vacate(key, terms)
    else
      all = 0
    end
  end
  return all
end

local function leave(terms, id, first, last)
  for i = first, last do
    dropPlace(ARGV[i], id)
    vacate(ARGV[i], terms)
  end
  return 1
end

local function failure(err)
  return { 'failed', type(err) == 'table' and err.err or err }
end

local operations = { take = take, renew = renew, release = release, queue = queue, leave = leave }
local reply, replies = { ARGV[1], identity, now, votesIn }, 4
local decoded, at, nextKey = {}, HEADER + 2 * takeKeys + 1, HEADER + 1
while ARGV[at] do
  local terms = decoded[ARGV[at]]
  if not terms then
    terms = cjson.decode(ARGV[at])
    decoded[ARGV[at]], terms.run = terms, operations[terms.op]
    anyWaiters = anyWaiters or terms.run == queue
    if terms.run == take then
      describe(terms)
    end
  end
  local ok, answer
  if terms.run == take then
    ok, answer = pcall(take, terms, ARGV[at + 1], nextKey, nextKey + terms.keys - 1, ARGV[at + 2])
    at, nextKey = at + 3, nextKey + terms.keys
  else
    ok, answer = pcall(terms.run, terms, ARGV[at + 1], at + 2, at + 1 + terms.keys)
    at = at + 2 + terms.keys
  end
  replies = replies + 1
  reply[replies] = ok and answer or failure(answer)
end

if fenceWrites[1] then
  local written = redis.pcall('HSET', FENCE, unpack(fenceWrites))
  if type(written) == 'table' then
    for i = 5, replies do
      reply[i] = failure(written)
    end
  end
end

-- Waking comes last, so that a lock handed over within the batch wakes nobody.
for i = 1, #vacated do
  local key, terms = vacated[i][1], vacated[i][2]
  if not (terms.permits and taken[key] and terms.op == 'release' and call('EXISTS', permitKey(key, terms.permit)) == 1) then
    pcall(wake, key, terms)
  end
end
return reply
