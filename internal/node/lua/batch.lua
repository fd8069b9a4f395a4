-- Runs a batch of operations in order. ARGV is
--
--   serial, the identity if recently audited, guard in ms, voting age in µs, flags,
--   the plan: a byte for each operation, which numbers its terms,
--   n, the n keys of all takes, their n fence buckets,
--   and for each operation: its terms (JSON) if their number is new, its permit if
--   it has one, its owner, and its token (a take) or its keys.
--
-- Keys are not declared in KEYS, where one that the ACL forbids would fail the
-- whole batch. Every operation is idempotent (P13).

--include node
--include hash

local FENCE = '__redlock__:fence'
local HEADER = 7
local ARGV, pcall = ARGV, pcall
local guard, flags, plan, takeKeys = ARGV[3], ARGV[5], ARGV[6], tonumber(ARGV[7])

local unfit, identity, votesFrom, anyWaiters = standing(ARGV[2], guard, ARGV[4], flags ~= '' and find(flags, 'e'))
if unfit then
  return refuse(unfit)
end

local floorText, floor = votesFrom, tonumber(votesFrom)
local votesIn = floor > now and floor - now or 0
if votesIn > 0 and find(flags, 'u') then
  votesIn, floorText, floor = 0, '1', 1
end

-- Two calls serve all takes of the batch, and a third writes their fences. fenceOf
-- has the buckets that a take has met since, whose keys may no longer be free.
local ceiling, fences, allFree, fenceOf, fenceWrites, writes = nil, nil, nil, nil, nil, 0
if takeKeys > 0 then
  fences = call('HMGET', FENCE, unpack(ARGV, HEADER + takeKeys + 1, HEADER + 2 * takeKeys))
  allFree = try('EXISTS', unpack(ARGV, HEADER + 1, HEADER + takeKeys)) == 0
  ceiling, fenceOf, fenceWrites = now + guard * 500, {}, {}
end

-- Redis defines a script's functions anew for each call, so those that a free lock
-- does not need wait until one of them is.
local loaded
local function held()
  if not loaded then
    --include entry
    --include queue
    --include held
    loaded = {
      renew = renew, queue = queue, leave = leave, examine = examine, prolong = prolong,
      keep = keep, takePermit = takePermit, dropPermit = dropPermit, vacate = vacate, wakeAll = wakeAll,
    }
  end
  return loaded
end

local NONE = {}

-- take answers h0, negated if the token was capped, or why it is refused.
local function take(terms, owner, first, last, tokenText)
  local contested = anyWaiters or not allFree or terms.permits
  for i = first + takeKeys, last + takeKeys do
    contested = contested or fenceOf[ARGV[i]]
  end
  local own, holders, tail = NONE, NONE, terms.tail
  if contested then
    local refusal
    refusal, own, holders = held().examine(terms, owner, first, last)
    if refusal then
      return refusal
    elseif terms.permits then
      held().takePermit(ARGV[first], owner, terms)
      tail = terms.times .. ' permit=' .. terms.permit .. '/' .. terms.permits .. terms.text
    end
  end
  local h0Text, h0 = floorText, floor
  for i = first, last do
    local seen = own[i] and own[i].h0 or fenceOf[ARGV[i + takeKeys]] or fences[i - HEADER]
    local number = seen and tonumber(seen)
    if number and number > h0 then
      h0Text, h0 = seen, number
    end
  end
  local token, value = tonumber(tokenText), terms.head .. h0Text .. tail
  local capped = token > ceiling and terms.proposed
  for i = first, last do
    local bucket, again = ARGV[i + takeKeys], own[i]
    local fence = fenceOf[bucket] or fences[i - HEADER] or '0'
    fenceOf[bucket] = fence
    if again then
      held().prolong(ARGV[i], owner, again, terms)
    else
      store(ARGV[i], owner, value, terms.ttl, not holders[i])
    end
    if not capped and ((token > h0 and not again) or token > tonumber(fence)) then
      fenceOf[bucket], fenceWrites[writes + 1], fenceWrites[writes + 2] = tokenText, bucket, tokenText
      writes = writes + 2
    end
  end
  return capped and -h0 or h0
end

local function release(terms, owner, first, last)
  local all = 1
  for i = first, last do
    local key, found = ARGV[i], nil
    if terms.ttl then
      found = held().keep(key, owner, terms)
    else
      found = onHash('HDEL', key, owner) == 1
      if terms.permits then
        held().dropPermit(key, owner, terms)
      end
    end
    if not found then
      all = 0
    elseif anyWaiters then
      held().vacate(key, terms)
    end
  end
  return all
end

-- define decodes terms. For a take, it sets the text that surrounds h0 in an entry.
local function define(json)
  local terms = cjson.decode(json)
  if terms.op == 'take' then
    terms.run, terms.head = take, 'holds=' .. (terms.holds or 0) .. ' h0='
    terms.times = ' at=' .. digits(nowMs - (terms.age or 0))
      .. (terms.mode ~= 'exclusive' and ' until=' .. digits(nowMs + terms.ttl) or '')
    terms.text = terms.label and ' label=' .. terms.label or ''
    terms.tail = terms.times .. terms.text
  else
    terms.run = terms.op == 'release' and release or held()[terms.op]
    anyWaiters = anyWaiters or terms.op == 'queue'
  end
  return terms
end

local reply, numbers, defined = { ARGV[1], identity, now, votesIn }, { string.byte(plan, 1, -1) }, {}
local at, nextKey = HEADER + 2 * takeKeys + 1, HEADER + 1
for op = 1, #plan do
  local terms = defined[numbers[op] + 1]
  if not terms then
    terms, at = define(ARGV[at]), at + 1
    defined[numbers[op] + 1] = terms
  end
  if terms.permits then
    terms.permit, at = ARGV[at], at + 1
  end
  local run, keys, ok, answer = terms.run, terms.keys, nil, nil
  if run == take then
    ok, answer = pcall(take, terms, ARGV[at], nextKey, nextKey + keys - 1, ARGV[at + 1])
    at, nextKey = at + 2, nextKey + keys
  else
    ok, answer = pcall(run, terms, ARGV[at], at + 1, at + keys)
    at = at + 1 + keys
  end
  reply[4 + op] = ok and answer or { 'failed', type(answer) == 'table' and answer.err or answer }
end

if writes > 0 then
  local written = try('HSET', FENCE, unpack(fenceWrites))
  if type(written) == 'table' then
    for op = 1, #plan do
      reply[4 + op] = { 'failed', written.err }
    end
  end
end
if loaded then
  loaded.wakeAll()
end
return reply
