// A transaction across a restart of the server, which the test stops and starts when asked.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { createClient } from "@libsql/client";

const { DATABASE_URL: url, SEALITE_PROXY_PASSWORD: authToken } = process.env;
const client = createClient({ url, authToken });
await client.execute("create table t(x)");
const [continued, abandoned] = [await client.transaction("write"), await client.transaction("read")];
await continued.execute("insert into t values ('before')");
await abandoned.execute("select * from t");

const done = createInterface(process.stdin)[Symbol.asyncIterator]();
const lost = { code: "SEALITE_UNAVAILABLE" };
console.log("stop");
await done.next();
await assert.rejects(client.migrate(["drop table t"]), lost);
console.log("start");
await done.next();

await assert.rejects(continued.execute("insert into t values ('first after')"), lost);
await assert.rejects(continued.execute("insert into t values ('second after')"), lost);
await assert.rejects(continued.commit(), lost);
await assert.rejects(abandoned.execute("select * from t"), lost);
await abandoned.rollback();
await client.execute("insert into t values ('new')");
