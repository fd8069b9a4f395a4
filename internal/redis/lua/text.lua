local find, match = string.find, string.match

-- digits writes a whole number. Lua's own conversion keeps only 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end
