import { defineConfig } from "drizzle-kit";

export default defineConfig({
  dialect: "turso",
  schema: "./schema.js",
  out: "./migrations",
  dbCredentials: { url: process.env.DATABASE_URL, authToken: process.env.SEALITE_PROXY_PASSWORD },
});
