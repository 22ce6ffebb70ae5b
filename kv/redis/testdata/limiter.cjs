// Usage: node limiter.cjs PORT
//
// Uses rate-limiter-flexible over both clients, prints "ready", and goes on once it has read a line.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const Redis = require("ioredis");
const { createClient } = require("redis");
const { RateLimiterRedis, RateLimiterRes } = require("rate-limiter-flexible");

async function main(port) {
  const io = new Redis(port, "127.0.0.1");
  const node = createClient({ url: `redis://127.0.0.1:${port}` });
  node.on("error", console.error); // Without a listener, node-redis ends the process instead of reconnecting.
  await node.connect();
  const limiters = [
    new RateLimiterRedis({ storeClient: io, keyPrefix: "io", points: 30, duration: 600 }),
    new RateLimiterRedis({ storeClient: node, useRedisPackage: true, keyPrefix: "node", points: 30, duration: 600 }),
  ];
  const allowed = async (limiter) => {
    const results = await Promise.allSettled(Array.from({ length: 20 }, () => limiter.consume("user")));
    for (const { value, reason } of results) assert.ok((value ?? reason) instanceof RateLimiterRes, reason);
    return results.filter((result) => result.value).length;
  };
  assert.deepEqual(await Promise.all(limiters.map(allowed)), [20, 20]);
  console.log("ready");
  await once(process.stdin, "data");

  assert.deepEqual(await Promise.all(limiters.map(allowed)), [10, 10]);
  for (const limiter of limiters) {
    assert.equal((await limiter.get("user")).consumedPoints, 40);
    await limiter.block("user", 60);
    assert.equal(await limiter.delete("user"), true);
  }
  console.log("done");
  process.exit(0);
}

main(Number(process.argv[2]));
