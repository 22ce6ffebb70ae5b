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
  assert.equal(await client.quit(), "OK");
}

({ "node-redis": nodeRedis, ioredis })[which]().then(() => console.log("done"), fail);
