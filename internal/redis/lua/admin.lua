-- All that is asked of a node but locking. ARGV is a command and its arguments. The
-- reply is the node's time, its standing, and then whatever the command answers.

local ARGV, call, try, tonumber, type = ARGV, redis.call, redis.pcall, tonumber, type
local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]

--include text
--include marker
--include hash
--include entry
--include watch

local commands = {}

--include roster
--include operate

if ARGV[1] == 'describe' then
  return describe()
end
local marker = auditMarker(now, '')
local result = commands[ARGV[1]](marker, unpack(ARGV, 2))
return { now, standingOf(marker), result }
