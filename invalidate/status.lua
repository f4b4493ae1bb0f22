-- Reads, and never writes: the number of processes in the log's field p<db>, the server's settings, and the
-- commands for shared entries that the account may not run. It runs where the log is, also on a Cluster.

local ENTRY, RECENT = 16, 10000000
local list, now, processes = redis.call('HGET', KEYS[1], 'p' .. ARGV[1]) or '', tonumber(ARGV[2]), 0
for at = 1, #list - ENTRY + 1, ENTRY do
  if now - struct.unpack('>d', list, at + 8) < RECENT then processes = processes + 1 end
end

local denied = ''
if rawget(redis, 'acl_check_cmd') then
  local entry = KEYS[1] .. 'entry'
  if not redis.acl_check_cmd('get', entry) then denied = 'get ' end
  if not redis.acl_check_cmd('set', entry, '') then denied = denied .. 'set' end
end
return { processes, redis.call('INFO', 'server') .. redis.call('INFO', 'memory') .. redis.call('INFO', 'stats'), denied }
