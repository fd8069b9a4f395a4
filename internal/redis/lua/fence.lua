-- The fence has the highest token of each bucket of keys (P6).

-- fences has the buckets that have been read.
local fences = {}

local function readFences(buckets)
  for i, token in ipairs(call('HMGET', FENCE, unpack(buckets))) do
    fences[buckets[i]] = token and token + 0 or 0
  end
end

local function fenceOf(bucket)
  fences[bucket] = fences[bucket] or (call('HGET', FENCE, bucket) or 0) + 0
  return fences[bucket]
end

local function raiseFences(buckets, token, text)
  local raised, count = {}, 0
  for _, bucket in ipairs(buckets) do
    if token > fenceOf(bucket) then
      raised[count + 1], raised[count + 2], count = bucket, text, count + 2
    end
  end
  if count > 0 then
    call('HSET', FENCE, unpack(raised))
  end
  for i = 1, count, 2 do
    fences[raised[i]] = token
  end
end

-- floorOf is the highest token that a new entry of the given mode conflicts with. No
-- writer has come since any of the readers, whose own tokens need no order.
local function floorOf(bucket, mode, holder)
  if holder and mode == 'shared' and holder.mode == 'shared' and arrivalOf(holder.owner) then
    return holder.token - 1
  end
  return fenceOf(bucket)
end
