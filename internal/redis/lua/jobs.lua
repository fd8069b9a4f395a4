-- Reads the arguments of the operations that batch.lua has left, and runs them.

local function decodeTerms(group)
  local kind, mode, width, permits, permit, holds, age, turn, serial, flags, heir =
    match(ARGV[group + 4], '^(%a+) (%a+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%a*) (.*)$')
  local function flag(letter)
    return find(flags, letter, 1, true) and true or nil
  end
  return {
    probed = ARGV[group] == 'plain', kind = kind, mode = mode, width = tonumber(width), ttl = tonumber(ARGV[group + 2]), label = ARGV[group + 3],
    permits = mode == 'permit' and tonumber(permits) or nil, permit = mode == 'permit' and tonumber(permit) or nil,
    holds = holds, age = tonumber(age), turn = tonumber(turn), serial = serial, heir = heir ~= '' and heir or nil,
    places = flag('p'), tries = flag('t'), listens = flag('l'), fair = flag('f'), keeps = flag('k'), displaces = flag('d'),
    flexible = flag('x'),
  }
end

-- usable returns a token that a client proposes, or 0 if it is so far ahead of this
-- node's clock that a restart would not outlast it.
local function usable(token)
  token = token + 0
  return token <= now + MAX_LEAD and token or 0
end

-- readOp fills op with the arguments that start at `at`, and returns where they end.
-- They are the owner; a token, unless op renews; and each key, with its bucket in a take.
local function readOp(op, at)
  local takes = op.kind ~= 'renew' and op.kind ~= 'release'
  op.owner, op.keys, op.buckets, at = ARGV[at], {}, takes and {}, at + 1
  if op.kind ~= 'renew' then
    op.token, op.proposal, at = ARGV[at], usable(ARGV[at]), at + 1
  end
  for i = 1, op.width do
    op.keys[i], at = ARGV[at], at + 1
    if takes then
      op.buckets[i], at = ARGV[at], at + 1
    end
  end
  op.arrival = takes and (op.kind ~= 'restore' and arrivalOf(op.owner) or 0)
  return at
end

-- operations has the functions by kind. Each file is loaded when it is first needed.
local operations = {}

local function operationOf(kind)
  if operations[kind] then
    return operations[kind]
  elseif kind == 'renew' or kind == 'release' or kind == 'reject' then
    --include hold
    operations.renew, operations.release, operations.reject = renew, release, reject
  else
    --include take
    operations.take, operations.impose, operations.restore = take, take, take
  end
  return operations[kind]
end

local function runJobs(jobs, vacated, reply)
  -- The queues are served last, so that a take in this batch has its turn in them.
  local due, proposals, op = {}, {}, nil
  local function vacate(key, proposal)
    if not proposals[key] then
      due[#due + 1] = key
    end
    proposals[key] = math.max(proposals[key] or 0, proposal or op.proposal)
  end
  for _, at in ipairs(vacated) do
    local owner, token, key = ARGV[at], ARGV[at + 1], ARGV[at + 2]
    pcall(dropPlace, key, owner)
    vacate(key, usable(token))
    changed[key] = true
  end
  for _, job in ipairs(jobs) do
    local group, at, last, answer = unpack(job)
    op = decodeTerms(group)
    while at <= last do
      at = readOp(op, at)
      local ok, result = pcall(operationOf(op.kind), op, vacate)
      reply[answer], answer = ok and result or { 'failed', type(result) == 'table' and result.err or result }, answer + 1
    end
  end
  -- A release stands even if its queue cannot be served. The waiters meet the error when they ask again.
  for _, key in ipairs(due) do
    pcall(serve, key, proposals[key])
  end
  for key, really in pairs(changed) do
    if really then
      pcall(tellWatchers, key)
    end
  end
end
