// What an application does with @libsql/client and Drizzle.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient } from "@libsql/client";
import { eq, relations, sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/libsql";
import { blob, integer, real, sqliteTable, text } from "drizzle-orm/sqlite-core";

const settings = { url: process.env.DATABASE_URL, authToken: process.env.SEALITE_PROXY_PASSWORD };
const client = createClient(settings);
const column = async (query) => (await client.execute(query)).rows.map((row) => row[0]);

test("values keep their types", async () => {
  const exact = createClient({ ...settings, intMode: "bigint" });
  const args = [null, -(2n ** 63n), 2n ** 63n - 1n, 0.1, "", 'é😀\0"\n', true];
  const { rows } = await exact.execute({ sql: "select ?, ?, ?, ?, ?, ?, ?, 9e999, -9e999", args });
  assert.deepEqual(Array.from(rows[0]), [...args.slice(0, -1), 1n, Infinity, -Infinity]);
  for (const bytes of [[], [0], [255, 254], [251, 255, 0]]) {
    const [value] = await column({ sql: "select ?", args: [new Uint8Array(bytes)] });
    assert.deepEqual([...new Uint8Array(value)], bytes);
  }
  assert.deepEqual(await column({ sql: "select :a || @b", args: { b: "y", ":a": "x" } }), ["xy"]);
});

test("results have counts, rowids and declared types", async () => {
  await client.executeMultiple(`create table a(id integer primary key, name varchar(9) unique);
    insert into a values (7, 'x;y')`);
  const inserted = await client.execute("insert into a(name) values ('p'), ('q')");
  assert.deepEqual([inserted.rowsAffected, inserted.lastInsertRowid], [2, 9n]);
  const read = await client.execute("select id, name, 1 as one from a");
  assert.deepEqual(read.columns, ["id", "name", "one"]);
  assert.deepEqual(read.columnTypes, ["INTEGER", "varchar(9)", ""]);
  assert.deepEqual([read.rowsAffected, read.rows[0].name], [0, "x;y"]);
});

test("errors have libSQL's codes", async () => {
  await assert.rejects(client.execute("insert into a values (7, 'z')"), {
    code: "SQLITE_CONSTRAINT",
    message: /UNIQUE constraint failed: a.id/,
  });
  await assert.rejects(client.execute("select 1; select 2"), { code: "SQL_MANY_STATEMENTS" });
  await assert.rejects(client.execute("select ?"), { code: "ARGS_INVALID" });
  await assert.rejects(client.execute({ sql: "select ?", args: ["😀"[0]] }), /surrogate/);
  const stranger = createClient({ ...settings, authToken: "wrong" });
  await assert.rejects(stranger.execute("select 1"), { code: "UNAUTHORIZED" });
});

test("an error after megabytes of rows is still that error", async () => {
  const late = `select zeroblob(9999), abs(iif(value < 300, 0, -9223372036854775808))
    from generate_series(1, 300)`;
  await assert.rejects(client.execute(late), /SQLITE_ERROR: integer overflow/);
  await assert.rejects(client.batch(["delete from a", late], "write"), /integer overflow/);
  assert.deepEqual(await column("select count(*) from a"), [3]);
});

test("a batch is all or nothing, and a read batch cannot write", async () => {
  const insert = (id) => ({ sql: "insert into a(id) values (?)", args: [id] });
  await assert.rejects(client.batch([insert(20), insert(7)], "write"), /UNIQUE/);
  await assert.rejects(client.batch([insert(20)], "read"), { code: "SQLITE_READONLY" });
  await client.batch([insert(21), insert(22)], "write");
  const [{ rows }] = await client.batch(["select id from a where id >= 20"], "read");
  assert.deepEqual(Array.from(rows, (row) => row.id), [21, 22]);
});

test("a transaction that SQLite has rolled back commits nothing more", async () => {
  const transaction = await client.transaction("write");
  await transaction.execute("insert into a(id) values (30)");
  await assert.rejects(transaction.execute("insert or rollback into a(id) values (7)"), /UNIQUE/);
  const closed = { code: "TRANSACTION_CLOSED" };
  await assert.rejects(transaction.execute("insert into a(id) values (31)"), closed);
  await assert.rejects(transaction.commit(), closed);
  assert.deepEqual(await column("select id from a where id >= 30"), []);
});

test("concurrent transactions lose no update", async () => {
  await client.executeMultiple("create table counter(n); insert into counter values (0)");
  const increment = async () => {
    const transaction = await client.transaction("write");
    const { rows } = await transaction.execute("select n from counter");
    await transaction.execute({ sql: "update counter set n = ?", args: [rows[0].n + 1] });
    await transaction.commit();
  };
  await Promise.all(Array.from({ length: 8 }, increment));
  assert.deepEqual(await column("select n from counter"), [8]);
});

test("Drizzle's types, relations, transactions and batches", async () => {
  await client.executeMultiple(`
    create table users(id integer primary key, name, paid, seen, score, photo, tags);
    create table posts(id integer primary key, author references users on delete cascade)`);
  const users = sqliteTable("users", {
    id: integer().primaryKey(),
    name: text(),
    paid: integer({ mode: "boolean" }),
    seen: integer({ mode: "timestamp_ms" }),
    score: real(),
    photo: blob({ mode: "buffer" }),
    tags: text({ mode: "json" }),
  });
  const posts = sqliteTable("posts", { id: integer().primaryKey(), author: integer() });
  const ofUsers = relations(users, ({ many }) => ({ posts: many(posts) }));
  const ofPosts = relations(posts, ({ one }) => ({
    user: one(users, { fields: [posts.author], references: [users.id] }),
  }));
  const db = drizzle(client, { schema: { users, posts, ofUsers, ofPosts } });
  const photo = Buffer.from([0, 255]);
  const ada = { id: 1, name: "Ada", paid: true, seen: new Date(), score: 1.5, photo, tags: ["x"] };

  await db.transaction(async (outer) => {
    await outer.insert(users).values(ada);
    const undone = outer.transaction(async (inner) => {
      await inner.insert(users).values({ name: "undone" });
      inner.rollback();
    });
    await assert.rejects(undone, /Rollback/);
  });
  const failed = db.transaction(async (transaction) => {
    await transaction.delete(users);
    throw new Error("second thoughts");
  });
  await assert.rejects(failed, /second thoughts/);
  const [, [post]] = await db.batch([
    db.insert(posts).values({ id: 5, author: 1 }),
    db.insert(posts).values({ id: sql`last_insert_rowid() + 1`, author: 1 }).returning(),
  ]);
  assert.deepEqual(post, { id: 6, author: 1 });
  assert.deepEqual(await db.query.users.findMany({ with: { posts: { columns: { id: true } } } }), [
    { ...ada, posts: [{ id: 5 }, { id: 6 }] },
  ]);

  await db.delete(users).where(eq(users.paid, true));
  assert.equal(await db.$count(posts), 0, "foreign keys are on, as in libSQL");
});
