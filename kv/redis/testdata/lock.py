"""Usage: python3 lock.py PORT

Takes redis-py's Lock, prints "ready", and goes on with it once it has read a line.
"""
import sys

import redis

r = redis.Redis(host="127.0.0.1", port=int(sys.argv[1]))
lock, rival = r.lock("py", timeout=600), r.lock("py", timeout=600)
assert lock.acquire(blocking=False)
assert lock.extend(600)
print("ready", flush=True)
sys.stdin.readline()

assert not rival.acquire(blocking=False)
assert lock.owned() and r.ttl("py") > 600
assert lock.reacquire() and r.ttl("py") <= 600
lock.release()
with rival:
    assert rival.owned()
assert not rival.locked()
print("done")
