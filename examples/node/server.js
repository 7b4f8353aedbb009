// A notes service on Drizzle, through `sealite proxy --http-port`. See docs/guide/libsql.md.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { drizzle } from "drizzle-orm/libsql";
import { migrate } from "drizzle-orm/libsql/migrator";
import { notes } from "./schema.js";

const { DATABASE_URL, SEALITE_PROXY_PASSWORD, PORT = "8000" } = process.env;
if (!DATABASE_URL || !SEALITE_PROXY_PASSWORD) {
  console.error("set DATABASE_URL to the proxy's http:// address, and SEALITE_PROXY_PASSWORD");
  process.exit(2);
}
const db = drizzle({ connection: { url: DATABASE_URL, authToken: SEALITE_PROXY_PASSWORD } });
await migrate(db, { migrationsFolder: fileURLToPath(new URL("migrations", import.meta.url)) });

async function answer(request) {
  if (request.url !== "/notes") return [404, { error: "there is only /notes" }];
  if (request.method === "GET") return [200, await db.select().from(notes).orderBy(notes.id)];
  if (request.method !== "POST") return [405, { error: "use GET or POST" }];

  const text = (await json(request).catch(() => null))?.text;
  if (typeof text !== "string") return [400, { error: 'send JSON such as {"text": "a note"}' }];
  // Outside a transaction, a write is answered only after its commit.
  const [note] = await db.insert(notes).values({ text }).returning();
  return [201, note];
}

// Nothing is retried here: after SEALITE_COMMIT_UNKNOWN the note may have been stored.
function answerFailure(error) {
  // Drizzle wraps the client's error in one that quotes the note, which must not reach a log.
  const { code = "", message } = error.cause ?? error;
  console.error(message);
  if (code === "ARGS_INVALID") return [400, { error: message }];
  return [503, { error: code }];
}

createServer(async (request, response) => {
  const [status, body] = await answer(request).catch(answerFailure);
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
}).listen(Number(PORT), "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${PORT}`));
