-- One update of the registry: the relations that processes watch, their last states, and who polls them. Times are
-- in milliseconds on this server's clock.
--
--   i        the registry's random id   p  the leader and the end of its term
--   t<name>  the end of the relation's life, then its state
--   e        the end of the longest life
--
-- After the fixed arguments come four for each relation: name, life, the state expected and the one to replace it.

local key, me, term, freshID, maxRelations = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local found = redis.pcall('HMGET', key, 'i', 'p', 'e')
if found.err and not string.find(found.err, 'WRONGTYPE') then return found end
if found.err or found[2] and #found[2] ~= 16 then
  redis.call('UNLINK', key)
  found = {}
end
local id, leader, termEnds, longest = found[1] or freshID, nil, 0, tonumber(found[3] or 0) or 0
if found[2] then leader, termEnds = struct.unpack('>c8d', found[2]) end
-- A term that ends too far ahead dates from before the clock went back.
local leads = term > 0 and (leader == me or termEnds < now or termEnds > now + 2 * term)
if leads or term < 0 and leader == me then redis.call('HSET', key, 'p', struct.pack('>c8d', me, now + term)) end

-- Returns the end of a relation's life and its state, or nothing of either if that life is over.
local function read(value)
  local ends = value and #value >= 8 and struct.unpack('>d', value) or 0
  if ends < now then return 0, '' end
  return ends, string.sub(value, 9)
end

-- Drops the relations whose life is over, and lists the rest.
local function scan()
  local all, live = redis.call('HGETALL', key), {}
  for i = 1, #all, 2 do
    if string.sub(all[i], 1, 1) == 't' then
      local ends, state = read(all[i + 1])
      if ends == 0 then
        redis.call('HDEL', key, all[i])
      else
        live[#live + 1] = string.sub(all[i], 2)
        live[#live + 1] = state
      end
    end
  end
  return live
end

local listed, room = {}, nil
for i = 5, #ARGV, 4 do
  local field, life = 't' .. ARGV[i], tonumber(ARGV[i + 1])
  local ends, state = read(redis.call('HGET', key, field))
  if ends == 0 and life > 0 then room = (room or maxRelations - #scan() / 2) - 1 end
  if ends > 0 or life > 0 and room >= 0 then
    if state == ARGV[i + 2] then state = ARGV[i + 3] end
    ends = math.max(ends, now + life)
    longest = math.max(longest, ends)
    redis.call('HSET', key, field, struct.pack('>d', ends) .. state)
    listed[#listed + 1] = ARGV[i]
    listed[#listed + 1] = state
  end
end

redis.call('HSET', key, 'i', id, 'e', string.format('%.0f', longest))
redis.call('EXPIRE', key, math.ceil(math.max(longest - now, 0) / 1000) + 5)
if leads then listed = scan() end
-- The reply has the id, then the caller's role with the number of relations, then each one's name and state.
table.insert(listed, 1, id)
table.insert(listed, 2, (leads and 'leader ' or 'standby ') .. (#listed - 1) / 2)
return listed
