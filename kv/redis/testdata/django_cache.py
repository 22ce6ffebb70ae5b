"""Usage: python3 django_cache.py PORT

Fills Django's cache in database 1, clears it, and leaves one key in it.
"""
import sys

from django.conf import settings

settings.configure(CACHES={"default": {
    "BACKEND": "django_redis.cache.RedisCache",
    "LOCATION": f"redis://127.0.0.1:{sys.argv[1]}/1",
}})

from django.core.cache import cache

cache.set("page", {"title": "Home"}, 1000)
cache.set_many({"a": 1, "b": 2})
assert cache.get("page") == {"title": "Home"}
assert sorted(cache.keys("*")) == ["a", "b", "page"]
cache.clear()
assert cache.get_many(["page", "a", "b"]) == {}
assert cache.add("after", 1)
print("done")
