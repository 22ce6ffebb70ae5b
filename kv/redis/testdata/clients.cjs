// Usage: node clients.cjs node-redis|ioredis PORT [PASSWORD]
// Every option but the address and the password is the client's default.
const assert = require("node:assert/strict");

const [which, port, password] = process.argv.slice(2);

function fail(error) {
  console.error(error);
  process.exit(1);
}

async function nodeRedis() {
  const { createClient, WatchError } = require("redis");
  const client = createClient({ url: `redis://127.0.0.1:${port}`, password });
  client.on("error", fail).on("reconnecting", () => fail("reconnecting"));
  await client.connect();
  assert.equal(await client.ping(), "PONG");
  assert.equal(await client.set("k", "v", { expiration: { type: "EX", value: 1000 } }), "OK");
  assert.equal(await client.get("k"), "v");
  assert.equal(await client.get("missing"), null);
  assert.deepEqual(await client.multi().incr("n").get("k").exec(), [1, "v"]);
  await client.watch("n");
  await client.incr("n");
  await assert.rejects(client.multi().incr("n").exec(), WatchError);
  const keys = [];
  for await (const page of client.scanIterator({ COUNT: 1 })) keys.push(...page);
  assert.deepEqual(keys, ["k", "n"]);
  await assert.rejects(client.lPush("list", "x"), /unknown command/);
  await client.close();
}

async function ioredis() {
  const Redis = require("ioredis");
  const client = new Redis({ host: "127.0.0.1", port, password });
  client.on("error", fail).on("reconnecting", () => fail("reconnecting"));
  await new Promise((resolve) => client.once("ready", resolve));
  assert.match(await client.info(), /^loading:0\r$/m);
  assert.equal(await client.set("k", "v", "EX", 1000), "OK");
  assert.equal(await client.get("k"), "v");
  assert.equal(await client.get("missing"), null);
  assert.deepEqual(await client.multi().incr("n").get("k").exec(), [[null, 1], [null, "v"]]);
  const keys = [];
  for await (const page of client.scanStream({ count: 1 })) keys.push(...page);
  assert.deepEqual(keys, ["k", "n"]);

  const other = new Redis({ host: "127.0.0.1", port, password, db: 1 }).on("error", fail);
  assert.equal(await other.get("k"), null);
  assert.equal(await other.flushdb(), "OK");
  // ioredis reports a refused SELECT as an event, and goes on.
  const refused = new Redis({ host: "127.0.0.1", port, password, db: 16 });
  refused.on("error", (error) => assert.match(error.message, /out of range/));
  await assert.rejects(refused.flushdb(), /no database is selected/);
  assert.equal(await client.dbsize(), 2);
  for (const each of [client, other, refused]) assert.equal(await each.quit(), "OK");
}

({ "node-redis": nodeRedis, ioredis })[which]().then(() => console.log("done"), fail);
