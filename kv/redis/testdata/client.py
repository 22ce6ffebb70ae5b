"""Usage: python3 client.py PORT [PASSWORD]

Every option but the address and the password is the client's default.
"""
import sys

import redis

r = redis.Redis(host="127.0.0.1", port=int(sys.argv[1]), password=(sys.argv[2:] or [None])[0])
assert r.ping()
assert r.info()["loading"] == 0
assert r.set("k", bytes(range(256)), ex=1000)
assert r.get("k") == bytes(range(256))
assert r.get("missing") is None
assert r.pipeline().incr("n").incrbyfloat("f", 0.5).execute() == [1, 0.5]

with r.pipeline() as guarded:
    guarded.watch("n")
    r.incr("n")
    guarded.multi()
    try:
        guarded.incr("n").execute()
        sys.exit("EXEC ran although n had changed")
    except redis.WatchError:
        pass

assert list(r.scan_iter(count=1)) == [b"f", b"k", b"n"]
print("done")
