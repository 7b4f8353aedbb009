// Carries out requests through node-postgres. ../runner.py describes them.
import { createInterface } from "node:readline";
import pg from "pg";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const { INT8, NUMERIC } = pg.types.builtins;
const readers = {
  bool: JSON.parse,
  int: (text) => (Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text)),
  float: Number,
  json: JSON.parse,
  bytes: (text) => Buffer.from(text, "hex"),
  date: (text) => new Date(`${text}T00:00`),
  timestamp: (text) => new Date(text),
  instant: (text) => new Date(text),
};
let server, client;

function decode(values) {
  return values.map((value) => value && (readers[value[0]] ?? String)(value[1]));
}

function encode(value, type) {
  if (value === null) return null;
  // The driver leaves as strings the numbers that JavaScript's would round.
  if (typeof value === "number" || type === INT8 || type === NUMERIC) return ["number", `${value}`];
  if (typeof value === "string") return ["text", value];
  if (typeof value === "boolean") return ["bool", `${value}`];
  if (value instanceof Date) return ["Date", value.toISOString()];
  return Buffer.isBuffer(value) ? ["bytes", value.toString("hex")] : ["json", JSON.stringify(value)];
}

async function query(source, { sql, values }, more = {}) {
  const result = await source.query({ text: sql, values: decode(values), rowMode: "array", ...more });
  return result.rows.map((row) => row.map((value, i) => encode(value, result.fields[i].dataTypeID)));
}

async function carryOut(request) {
  const { op, sql, values, size } = request;
  switch (op) {
    case "connect": {
      await client?.end();
      const { host, port, user, password, database, tls, zone } = request;
      process.env.TZ = zone;
      server = { host, port, user, password, database, ssl: tls && { rejectUnauthorized: false } };
      client = new pg.Client(server);
      client.on("error", () => {}); // A lost connection would otherwise end the process.
      await client.connect();
      return {};
    }
    case "query":
      return { rows: await query(client, request) };
    case "cursor":
      return { rows: await query(client, request, { rows: size }) };
    case "pool": {
      const pool = new pg.Pool({ ...server, max: 2 });
      const all = Promise.all(Array.from({ length: size }, () => query(pool, request)));
      return { rows: (await all.finally(() => pool.end())).flat() };
    }
    case "execute":
      return { count: (await client.query(sql, decode(values))).rowCount ?? 0 };
    case "batch": // The nearest that it has is a prepared statement.
      for (const row of request.batch) await client.query({ name: sql, text: sql }, decode(row));
      return {};
    case "cancel":
      return new Promise((resolve, reject) => {
        const running = client.query(new pg.Query(sql, (error) => (error ? reject(error) : resolve({}))));
        lines.next().then(() => new pg.Client(server).cancel(client, running));
      });
    default:
      await client.query(op);
      return {};
  }
}

for (let line; !(line = await lines.next()).done; ) {
  const reply = await carryOut(JSON.parse(line.value)).catch((error) => ({
    error: error instanceof pg.DatabaseError ? error.code : "driver",
    message: error.message,
  }));
  console.log(JSON.stringify(reply));
}
await client?.end();
