local find, match = string.find, string.match

-- digits writes a whole number. Lua's own conversion keeps only 14 digits, '%d' only 32
-- bits on some machines, and '%.0f' is slow.
local function digits(number)
  if number < 1e9 then
    return string.format('%d', number)
  end
  local low = number % 1e9
  return string.format('%d%09d', (number - low) / 1e9, low)
end
