-- Debian 11's Redis 6.0 has no cjson. This stands in for it, for flat objects of strings,
-- whole numbers and booleans. It escapes whatever could be taken for the end of a value.

json = {}

function json.encode(object)
  local members = {}
  for name, value in pairs(object) do
    if type(value) == 'string' then
      value = '"' .. string.gsub(value, '[%c"\\,}]', function(c) return string.format('\\u%04x', string.byte(c)) end) .. '"'
    end
    members[#members + 1] = '"' .. name .. '":' .. (type(value) == 'number' and digits(value) or tostring(value))
  end
  return '{' .. table.concat(members, ',') .. '}'
end

function json.decode(text)
  local object = {}
  for name, value in string.gmatch(text, '"([%w_]+)":([^,}]*)') do
    local quoted = match(value, '^"(.*)"$')
    object[name] = quoted and string.gsub(quoted, '\\u(%x%x%x%x)', function(code) return string.char(tonumber(code, 16)) end)
      or tonumber(value) or value == 'true'
  end
  return object
end
