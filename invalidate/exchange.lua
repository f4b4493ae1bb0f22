-- One exchange with the log. The whole log is one hash, so eviction, expiry and resharding take all of it or
-- none. Times are in microseconds on this server's clock; numbers travel as big-endian doubles.
--
--   v        layout version          r<n>     the record at position n modulo RING
--   m        the state below         o<id>    a write that is open
--   w<db>    the watch of a database t<slot>  the slot's last close
--   l<slot>  the last lease's holder and end, and the end of any other holder's
--   p<db>    the processes lately seen, each with the time; only reports read it
--
-- ARGV has the packed request, the watch proposed, the fields to read, and the records. The fields are the
-- watch's, the leases queried, the leases to grant, and one for each record.

local RING, ALL, SCHEMA, VERSION = 4096, 4096, 4097, '1'
local STATE, LEASE, WATCH, HEADER, NONE = '>c8dddds', '>c8dd', '>c8dd', 20, '\0\0\0\0\0\0\0\0'
local call, pack, decode, sub, byte = redis.call, struct.pack, struct.unpack, string.sub, string.byte
local key, proposal, watchField = KEYS[1], ARGV[2], ARGV[3]
local me, seenEpoch, freshEpoch, cursor, lease, maxLease, shortGrace, longGrace, register, queried, leased =
  decode('>c8c8c8dddddddd', ARGV[1])
local lastQueried, lastLease = 3 + queried, 3 + queried + leased
local records = (#ARGV - lastLease) / 2

local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local info = call('INFO', 'replication')
-- A replica may be writable, but what it accepts reaches nobody else.
if not string.find(info, 'role:master', 1, true) then return redis.error_reply('READONLY the server is a replica') end
-- The replication id changes at every restart and promotion, either of which may have lost records.
local idAt = string.find(info, 'master_replid:', 1, true)
if not idAt then return redis.error_reply('INFO replication shows no master_replid') end
local server = sub(info, idAt + 14, idAt + 53)

-- From 3 on, found lines up with ARGV. Lua can pass only some thousands of values at once.
local BATCH = 4000
local found = redis.pcall('HMGET', key, 'v', 'm', unpack(ARGV, 3, math.min(lastLease + records, BATCH)))
if found.err then
  if not string.find(found.err, 'WRONGTYPE') then return found end
  found = {}
end
if found[1] and found[1] ~= VERSION then
  return redis.error_reply('the log belongs to a release with layout version ' .. found[1])
end
for i = BATCH + 1, found[1] and lastLease + records or 0 do found[i] = call('HGET', key, ARGV[i]) end

local changes, n = { 'm', false, false, false, false, false, false, false }, 2
local function set(field, value)
  changes[n + 1], changes[n + 2], n = field, value, n + 2
end

-- A new epoch starts if the log is missing or damaged, the server is another, its clock has gone back, or the caller
-- has read further than the log now goes. It is untrusted for a grace period, which is the longer if a log was lost.
local intact, epoch, head, created, graceEnds, last, lastServer = pcall(decode, STATE, found[2])
local newEpoch = not intact or lastServer ~= server or now < last or (seenEpoch == epoch and cursor > head)
if newEpoch then
  call('UNLINK', key)
  epoch, head, created, graceEnds, found = freshEpoch, 0, now, now + (found[2] and longGrace or shortGrace), {}
  set('v', VERSION)
end
if seenEpoch ~= epoch and seenEpoch ~= NONE then graceEnds = math.max(graceEnds, created + longGrace) end

-- A proposal replaces the watch only if it was made from the current one, and never shortens it under the same token.
local watch = found[3] or pack(WATCH, NONE, 0, 0)
if proposal ~= '' and seenEpoch == epoch then
  local token, _, ends = decode(WATCH, watch)
  local expected, newToken, _, newEnds = decode('>c8c8dd', proposal)
  if expected == token and (newToken ~= token or newEnds > ends) then
    watch = sub(proposal, 9)
    set(watchField, watch)
  end
end

-- The list of processes keeps at most 1024 entries, none older than ten seconds.
if register == 1 then
  local field = 'p' .. sub(watchField, 2)
  local present, kept = call('HGET', key, field) or '', { pack('>c8d', me, now) }
  for at = 1, math.min(#present, 16 * 1023) - 15, 16 do
    local process, seen = decode('>c8d', present, at)
    if process ~= me and now - seen < 10000000 then kept[#kept + 1] = sub(present, at, at + 15) end
  end
  set(field, table.concat(kept))
end

-- Append the records. An open is also kept under its id until its close, and a close raises its slots' floors.
-- Extent 2 is all rows, and 3 is the schema.
local reply, before, added, closed, floors = { false }, head, {}, {}, {}
for i = lastLease + 1, lastLease + records do
  local record = ARGV[i + records]
  local open, extent = byte(record, 2) == 1, byte(record, 19)
  head = head + 1
  local position = open and found[i] and decode('>d', found[i]) or head
  local stored = pack('>ddc0', position, now, record)
  added[head - before] = stored
  set('r' .. head % RING, stored)
  if extent == 3 and position == head then floors[SCHEMA] = head end
  if open then
    set(ARGV[i], stored)
  else
    closed[#closed + 1] = ARGV[i]
    if extent == 2 then floors[ALL] = head end
    for at = HEADER + 1, #record - 7, 8 do floors[math.floor(decode('>H', record, at) / 16)] = head end
  end
end
for slot, position in pairs(floors) do set('t' .. slot, pack('>d', position)) end

-- Tell a writer when other processes' leases end, and record the leases of a reader.
for i = 4, lastLease do
  -- Leases of an earlier epoch are unknown, but none outlasts this.
  local holder, mine, others = NONE, 0, created + maxLease
  if found[i] then holder, mine, others = decode(LEASE, found[i]) end
  if holder ~= me then mine, others = 0, math.max(mine, others) end
  if i <= lastQueried then
    reply[i - 2] = others
  else
    set(ARGV[i], pack(LEASE, me, math.max(mine, now + lease), others))
  end
end

-- Only a script's first write can be refused for want of memory, and this is it.
changes[2] = pack(STATE, epoch, head, created, graceEnds, now, server)
for i = 1, n, BATCH do call('HSET', key, unpack(changes, i, math.min(i + BATCH - 1, n))) end
for i = 1, #closed, BATCH do call('HDEL', key, unpack(closed, i, math.min(i + BATCH - 1, #closed))) end
if newEpoch or math.floor(now / 1e7) ~= math.floor(last / 1e7) then call('EXPIRE', key, 86400) end

-- The reply is one flat list: a header, the ends of the leases queried, any snapshot (pairs of a slot and its
-- last close, then the opens), and the records after the cursor. The header says how long each part must be.
local snapshot, slots, opens = seenEpoch ~= epoch or head - cursor > RING, 0, {}
if snapshot then
  cursor = math.max(head - RING, 0)
  local all = call('HGETALL', key)
  for i = 1, #all, 2 do
    local kind = sub(all[i], 1, 1)
    if kind == 'o' then
      opens[#opens + 1] = all[i + 1]
    elseif kind == 't' then
      slots = slots + 1
      reply[#reply + 1] = tonumber(sub(all[i], 2))
      reply[#reply + 1] = math.min(decode('>d', all[i + 1]), cursor)
    end
  end
  for _, open in ipairs(opens) do reply[#reply + 1] = open end
end
reply[1] = pack('>c8ddddddc0', epoch, head, now, graceEnds, snapshot and 1 or 0, slots, #opens, watch)
local at = #reply - cursor
if before > cursor then
  local fields = {}
  for position = cursor + 1, before do fields[position - cursor] = 'r' .. position % RING end
  for i, record in ipairs(call('HMGET', key, unpack(fields))) do reply[at + cursor + i] = record or '' end
end
for position = math.max(before, cursor) + 1, head do reply[at + position] = added[position - before] end
return reply
