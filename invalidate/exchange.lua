-- One exchange with the log. The whole log is one hash, so eviction, expiry and resharding take all of it or
-- none. Times are in microseconds on this server's clock; numbers travel as big-endian doubles.
--
--   v        layout version          r<n>     the record at position n modulo RING
--   m        the state below         o<id>    a write that is open
--   w<db>    the watch of a database t<slot>  the slot's last close
--   l<slot>  the last lease's holder and end, and the end of any other holder's
--   p<db>    the processes lately seen, each with the time; only reports read it

local RING, ALL, SCHEMA, VERSION = 4096, 4096, 4097, '1'
local STATE, LEASE, WATCH, HEADER = '>c8dddds', '>c8dd', '>c8dd', 20
local key, watchField, declared, asked, proposal = KEYS[1], 'w' .. ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local me, seenEpoch, freshEpoch, cursor, lease, maxLease, shortGrace, longGrace, guest =
  struct.unpack('>c8c8c8dddddd', ARGV[1])
local none = string.rep('\0', 8)

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
-- The replication id changes at every restart and promotion, either of which may have lost records.
local info = redis.call('INFO', 'replication')
local idAt = string.find(info, 'master_replid:', 1, true)
if not idAt then return redis.error_reply('INFO replication shows no master_replid') end
local server = string.sub(info, idAt + 14, idAt + 53)

local found = redis.pcall('HMGET', key, 'v', 'm', watchField, 'p' .. ARGV[2])
if found.err then
  if not string.find(found.err, 'WRONGTYPE') then return found end
  found = {}
end
if found[1] and found[1] ~= VERSION then
  return redis.error_reply('the log belongs to a release with layout version ' .. found[1])
end

local changes = {}
local function set(field, value)
  changes[#changes + 1] = field
  changes[#changes + 1] = value
end

local intact, epoch, head, created, ready, last, lastServer = pcall(struct.unpack, STATE, found[2])
local watch = found[3]
if not intact or lastServer ~= server or now < last or (seenEpoch == epoch and cursor > head) then
  redis.call('UNLINK', key)
  epoch, head, created, watch = freshEpoch, 0, now, false
  ready = now + (found[2] and longGrace or shortGrace)
  set('v', VERSION)
end
if seenEpoch ~= epoch and seenEpoch ~= none then ready = math.max(ready, created + longGrace) end

watch = watch or struct.pack(WATCH, none, 0, 0)
if proposal ~= '' and seenEpoch == epoch then
  local token, _, ends = struct.unpack(WATCH, watch)
  local expected, newToken, _, newEnds = struct.unpack('>c8c8dd', proposal)
  if expected == token and (newToken ~= token or newEnds > ends) then
    watch = string.sub(proposal, 9)
    set(watchField, watch)
  end
end

-- The list of processes is rewritten when this one's entry is two seconds old. It keeps at most 1024 entries,
-- none older than ten seconds, and no guest's.
local present = found[4] or ''
local listedAt = string.find(present, me, 1, true)
if guest == 0 and (not listedAt or math.abs(now - struct.unpack('>d', present, listedAt + 8)) > 2000000) then
  local kept = { me .. struct.pack('>d', now) }
  for at = 1, math.min(#present, 16 * 1023) - 15, 16 do
    local process, seen = struct.unpack('>c8d', present, at)
    if process ~= me and now - seen < 10000000 then kept[#kept + 1] = string.sub(present, at, at + 15) end
  end
  set('p' .. ARGV[2], table.concat(kept))
end

local floors, closed = {}, {}
for i = 6, #ARGV do
  local record = ARGV[i]
  local open = string.byte(record, 2)
  local field, reach = 'o' .. string.sub(record, 3, 18), string.byte(record, 19)
  head = head + 1
  local position = head
  if open == 1 then
    local before = redis.call('HGET', key, field)
    if before then position = struct.unpack('>d', before) end
  else
    closed[#closed + 1] = field
    if reach == 2 then floors[ALL] = head end
    for at = HEADER + 1, #record - 7, 8 do
      floors[math.floor(struct.unpack('>H', record, at) / 16)] = head
    end
  end
  if reach == 3 and position == head then floors[SCHEMA] = head end
  local stored = struct.pack('>dd', position, now) .. record
  set('r' .. head % RING, stored)
  if open == 1 then set(field, stored) end
end
for slot, position in pairs(floors) do set('t' .. slot, struct.pack('>d', position)) end

-- Calls visit for each slot in a packed list, with the end of this process's lease and of the others'.
local function leases(slots, visit)
  local fields = {}
  for at = 1, #slots, 2 do fields[#fields + 1] = 'l' .. struct.unpack('>H', slots, at) end
  if #fields == 0 then return end
  for i, value in ipairs(redis.call('HMGET', key, unpack(fields))) do
    -- Leases of an earlier epoch are unknown, but none outlasts this.
    local holder, ends, others = none, 0, created + maxLease
    if value then holder, ends, others = struct.unpack(LEASE, value) end
    if holder == me then visit(fields[i], ends, others) else visit(fields[i], 0, math.max(ends, others)) end
  end
end
local leased = {}
leases(asked, function(_, _, others) leased[#leased + 1] = others end)
leases(declared, function(field, mine, others)
  set(field, struct.pack(LEASE, me, math.max(mine, now + lease), others))
end)

-- Only a script's first write can be refused for want of memory, and this is it.
set('m', struct.pack(STATE, epoch, head, created, ready, now, server))
for i = 1, #changes, 4000 do
  redis.call('HSET', key, unpack(changes, i, math.min(i + 3999, #changes)))
end
for _, field in ipairs(closed) do redis.call('HDEL', key, field) end
redis.call('EXPIRE', key, 86400)

local reply = { struct.pack('>c8ddd', epoch, head, now, ready) .. watch, leased, {} }
if seenEpoch ~= epoch or head - cursor > RING then
  cursor = math.max(head - RING, 0)
  local all, tables, opens = redis.call('HGETALL', key), {}, {}
  for i = 1, #all, 2 do
    local kind = string.sub(all[i], 1, 1)
    if kind == 'o' then
      opens[#opens + 1] = all[i + 1]
    elseif kind == 't' then
      tables[#tables + 1] = tonumber(string.sub(all[i], 2))
      tables[#tables + 1] = math.min(struct.unpack('>d', all[i + 1]), cursor)
    end
  end
  reply[4], reply[5] = tables, opens
end
if head > cursor then
  local fields = {}
  for position = cursor + 1, head do fields[#fields + 1] = 'r' .. position % RING end
  reply[3] = redis.call('HMGET', key, unpack(fields))
end
return reply
