-- The clients that watch a lock are listed with the time at which they stop. While
-- there are any, the lock's queue has a last member that is no place. That costs the
-- other locks nothing: one look at the queue shows whether anybody cares.

local QUEUE_END, WATCHED = '9007199254740991', 'watchers'
local PLACES, WATCHERS = RESERVED .. 'places:', RESERVED .. 'watchers:'

local function tellWatchers(key)
  local watchers = sample(WATCHERS .. key, 1000000) or {}
  for i = 1, #watchers, 2 do
    if tonumber(watchers[i + 1]) > nowMs then
      try('PUBLISH', WAKE .. watchers[i], '\nchange\n' .. key)
    else
      call('HDEL', WATCHERS .. key, watchers[i])
    end
  end
end
