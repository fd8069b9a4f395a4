if redis.call('HGET', KEYS[1], 'fence') ~= ARGV[1] then
  return false
end
return redis.call('HSET', KEYS[1], 'balance', ARGV[2])
