-- Each line is a script, which PogoKV and Redis must answer alike.
return {1, 2.9, -2.9, 'x', true, false, {ok = 'fine'}, {err = 'BAD thing'}, {{}}, nil, 5}
return {1e18, 1e19, -1e19, KEYS, ARGV, #ARGV}
redis.setresp(3) return {true, false, redis.call('get', 'missing') == nil}
return {{double = 1.5}, {double = 0.1}, {big_number = '123'}, {map = {a = 1}}, {set = {a = true}}, {verbatim_string = {format = 'md', string = 'x'}}}
return redis.status_reply('a\r\nb')
return {redis.error_reply('one'), redis.error_reply('MY error'), redis.error_reply('-X y')}
return {err = 'plain'}
error('boom')
error({err = 'MINE boom'})
error('bare', 0)
return nosuch
created = 1
return redis.call()
return redis.call('get', {})
return redis.call('nosuch')
return redis.call('get')
return redis.call('multi')
return redis.call('eval', 'return 1', 0)
redis.call('set', 'kept', 'x') redis.call('incr', 'kept')
return redis.call('get', 'kept')
return {redis.pcall('incr', 'kept').err, redis.call('set', 'a', 1).ok, redis.call('ping'), redis.call('echo', 0.1), #redis.call('time')}
return {redis.call('echo', 1e15), redis.call('echo', 2^53), redis.call('echo', 1e17), redis.call('echo', -0.5), redis.call('echo', 1/0)}
redis.call('set', 'a', 'x') redis.call('append', 'a', 'y') redis.call('copy', 'a', 'b', 'replace') redis.call('append', 'a', '1') redis.call('append', 'b', '2') return redis.call('mget', 'a', 'b')
redis.log(redis.LOG_DEBUG, 'x') return {redis.sha1hex(''), redis.replicate_commands()}
return {tostring(1/3), 1e15 .. '', 1e14 .. '', 123456789012 .. '', 0.1 + 0.2 .. '', tostring(math.huge), tostring(nil), 1e-5 .. ''}
return {ARGV[2] + 1, 010, 0x10, '0x10' * 1, -ARGV[1], '7' % '4', '2' ^ 3, ' 5 ' - 1, -7 % 3, 1e2}
return {tonumber('1e3'), tonumber('010'), tonumber('ff', 16), tonumber('z', 36), tostring(tonumber('')), tostring(tonumber('1_0')), tostring(tonumber('1x')), tostring(tonumber({}))}
local n = 0 for i = ARGV[1], '5' do n = n + i end for i = 10, 1, -3 do n = n + i end return n
local a, b = 1, 2 a, b = b, a return {a, b}
local t, i = {1, 2}, 1 t[1], t[2] = t[2], t[1] i, t[i] = 2, 9 return {t, i}
local function f(x) x = tonumber(x) return x end return f('4')
local function f() return 1, 2 end local a, b, c = f() local t = {} t.a, t.b = f() return {a, b, t.b, #{f(), f()}, #{f(), x = f()}, #{(f())}, 'x' .. f()}
local n = 0 local function add() n = n + 1 end pcall(error, 'x') add() pcall(function() add() error('y') end) return n
local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end return fib(15)
local function down(n) if n == 0 then return 'end' end return down(n - 1) end return down(50000)
local fs = {} for i = 1, 3 do fs[i] = function() i = i + 1 return i end end fs[1]() return {fs[1](), fs[3]()}
local i = 0 repeat local j = i i = i + 1 until j == 3 while true do i = i + 1 if i > 9 then break end end return i
local function f(...) local t = {...} return select('#', ...), #t, (select(2, ...)) end return {f(1, 2, 3)}
local o = {n = 1, inner = {}} function o:add(k) self.n = self.n + k return self end function o.inner.f() return 5 end return {o:add(2):add(3).n, o.inner.f()}
local seen = {} local t = setmetatable({}, {__newindex = function(t, k, v) rawset(t, k, v * 2) end, __index = function(_, k) return k end}) t.a = 1 t.a = t.a + 1 return {t.a, t.b}
local t = setmetatable({}, {__concat = function() return 'c' end, __add = function() return 'a' end, __tostring = function() return 's' end, __call = function(_, x) return x end}) return {'x' .. 'y' .. t, t .. 1 .. 2, '1' + t, tostring(t), t(4)}
return {pcall(function() error('in') end)}
return {select(2, pcall(error, {code = 7})).code, xpcall(function() error('x', 0) end, function(e) return e .. '!' end)}
return {xpcall(function() return 1, 2 end, error)}
return {(pcall(function() return 'a' + 1 end)), (pcall(function() return {} .. 'a' end)), (pcall(function() local t t.x = 1 end)), (pcall(function() local t = {} t[nil] = 1 end)), (pcall(nil))}
local t = {3, 1, 2} table.insert(t, 4) table.insert(t, 1, 0) local last, first = table.remove(t), table.remove(t, 1) table.sort(t) return {t, last, first, table.concat(t, ', '), table.concat(t, '', 2, 3), table.getn(t), table.maxn({[7] = 1})}
local t = {'b', 'c', 'a', 'z'} t[4] = nil table.sort(t, function(a, b) return a > b end) return {t, select('#', table.remove({})), unpack(t, 2)}
local t = {1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6,7,8,9,0, x = tostring(1), [60] = 2} return {t, t.x, t[60]}
local t, n = {a = 1, b = 2, 10, 20, [1.5] = 3, [-1] = 4, [0] = 5, [1e12] = 6}, 0 for _, v in pairs(t) do n = n + v end return n
local s = 'hello' return {s:sub(2), s:sub(-3, -2), s:sub(0), s:sub(4, 2), s:sub(1, ARGV[1]), s:sub(-100, 100), s:byte(), s:len(), s:rep(2), s:rep(-1), s:reverse(), ('a\255é'):upper(), ('AZ['):lower(), string.char(104, 255), s:byte(-2, -1)}
return string.format('%d|%5d|%-5d|%05d|%+d|%i|%x|%X|%#x|%o|%c|%%|%5.2f|%e|%g|%g|%.3g|%s|%5s|%-5s|%.2s|%s|%q', 3.7, 1, 2, 3, 4, '5', 255, 255, 255, 8, 65, 3.14159, 1234.5, 1e20, 0.1234567, 1234, 'a', 'é', 'b', 'xyz', 1.5, 'a"\n\0\\')
return {(pcall(string.format, '%999d', 1)), (pcall(string.format, '%y', 1)), (pcall(string.format, '%d')), (pcall(string.format, '%'))}
return {{('a.b'):find('.', 1, true)}, {('abc'):find('b', -1)}, {('abc'):find('')}, {('abc'):find('', 10)}, {('k=v'):find('(%w)=(%w)')}, {('abc'):find('^b')}, {('abc'):find('^b', 2)}, {('abc'):find('()c$')}}
return {('  x y '):match('^%s*(.-)%s*$'), ('f(a(b))c'):match('%b()'), ('THE (quick)'):match('%f[%l]%a+'), ('abab'):match('(ab)%1'), ('a]-'):match('[]-]+'), ('x9Z'):match('[^%d][0-9]%u'), ('ac'):match('ab?c'), ('a$b'):match('a$b'), ('\0'):match('%z'), ('1,f'):match('%x%p%X?')}
local t = {} for k, v in ('a=1, b=2'):gmatch('(%w+)=(%w+)') do t[#t + 1] = k .. v end for w in ('a,,b'):gmatch('[^,]*') do t[#t + 1] = w end return t
return {{('abc'):gsub('', '-')}, {('abc'):gsub('%w', '%0%1%%', 2)}, {('aaa'):gsub('^a', 'b')}, {('a b'):gsub('(%w) (%w)', '%2 %1')}, {('$a $b'):gsub('%$(%w)', {a = 1})}, {('abc'):gsub('b*', 'x')}, {('ab'):gsub('.', function(c) return c == 'a' and 'A' end)}}
return {(pcall(string.match, 'a', '[a')), (pcall(string.match, 'a', '%')), (pcall(string.match, 'a', '(a')), (pcall(string.match, 'a', 'a)')), (pcall(string.gsub, 'a', 'a', '%2'))}
return {math.floor(-1.5), math.ceil('1.2'), math.max(1, '5'), math.min(2, 3), math.abs(-2), math.fmod(7, 3), math.sqrt(16), math.random(4, 4), math.pow(2, 10)}
return {bit.band(12, 10), bit.bor(1, 2, 4), bit.bxor(5, 1), bit.bnot(0), bit.lshift(1, 31), bit.rshift(-1, 28), bit.arshift(-16, 2), bit.rol(1, 33), bit.ror(1, 1), bit.tobit(2^32 + 1), bit.bswap(1), bit.tohex(255), bit.tohex(255, -2)}
return {cjson.encode({1, 'a/"\n\1\127\255', true, cjson.null, {}, {k = 0.1}, 1e15}), cjson.encode({[3] = 1}), cjson.encode({[1.5] = 1}), cjson.encode(nil)}
local v = cjson.decode(' {"a": [1, -2.5e1, null, true, {}], "s": "\\u00e9\\ud83d\\ude00\\n\\/\255"} ') return {v.s, v.a[2], v.a[3] == cjson.null, #v.a, cjson.encode(v.a), v.a}
local t = {} t[1] = t local bad = {} for i, v in ipairs{t, {[100] = 1}, 1/0, type, {[true] = 1}} do bad[i] = pcall(cjson.encode, v) end return bad
local bad = {} for i, s in ipairs{'', '[1,]', '{"a"}', '{"a":1,}', '"a', '"\\x"', '"\\ud800"', '1 2', 'nul', '[', ('['):rep(1001) .. (']'):rep(1001)} do bad[i] = pcall(cjson.decode, s) end return bad
redis.call('mset', 's:1', 1, 's:2', 2, 's:3', 3) redis.call('del', 's:2') local k = redis.call('keys', 's:*') table.sort(k) return k
local c, k = '0', {} repeat local r = redis.call('scan', c, 'match', 's:*', 'count', 1) c = r[1] for _, key in ipairs(r[2]) do k[#k + 1] = key end until c == '0' table.sort(k) return k
return {redis.call('del', unpack(redis.call('keys', 's:*'))), redis.call('keys', 's:*'), redis.pcall('scan', 'x')}
