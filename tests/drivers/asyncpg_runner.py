"""Carries out requests through asyncpg. runner.py describes them."""

import asyncio
import json
import sys
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import asyncpg

READERS = {
    "bool": json.loads,
    "int": int,
    "float": float,
    "decimal": Decimal,
    "text": str,
    "json": str,
    "bytes": bytes.fromhex,
    "uuid": UUID,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "instant": datetime.fromisoformat,
}


def decode(values):
    return [value and READERS[value[0]](value[1]) for value in values]


def encode(value):
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    kinds = {str: "text", int: "number", float: "number", Decimal: "number"}
    return None if value is None else [kinds.get(type(value), type(value).__name__), str(value)]


def rows_of(records):
    return {"rows": [[encode(value) for value in record] for record in records]}


class Client:
    db = None

    async def carry_out(self, request):
        sql, values = request.get("sql"), decode(request["values"])
        match request["op"]:
            case "connect":
                if self.db:
                    await self.db.close()
                names = ("host", "port", "user", "password", "database")
                self.server = {name: request.get(name) for name in names}
                self.db = await asyncpg.connect(**self.server)
            case "query":
                return rows_of(await self.db.fetch(sql, *values))
            case "cursor":
                cursor = self.db.cursor(sql, *values, prefetch=request["size"])
                return rows_of([record async for record in cursor])
            case "pool":
                async with asyncpg.create_pool(**self.server, min_size=1, max_size=2) as pool:
                    fetches = [pool.fetch(sql, *values) for _ in range(request["size"])]
                    return rows_of(row for rows in await asyncio.gather(*fetches) for row in rows)
            case "execute":
                count = (await self.db.execute(sql, *values)).split()[-1]
                return {"count": int(count) if count.isdigit() else 0}
            case "batch":
                await self.db.executemany(sql, map(decode, request["batch"]))
            case "begin":
                self.transaction = self.db.transaction()
                await self.transaction.start()
            case "commit":
                await self.transaction.commit()
            case "rollback":
                await self.transaction.rollback()
            case "cancel":
                running = asyncio.create_task(self.db.execute(sql))
                await asyncio.to_thread(sys.stdin.readline)
                running.cancel()
                await asyncio.wait([running])
                # asyncpg keeps the server's error to itself, but waits for it before it goes on.
                await self.db.execute("select 1")
                return {"error": "57014" if running.cancelled() else "driver", "message": ""}
        return {}


async def main():
    client = Client()
    while line := sys.stdin.readline():
        try:
            reply = await client.carry_out(json.loads(line))
        except asyncpg.PostgresError as error:
            reply = {"error": error.sqlstate if error.severity else "driver", "message": str(error)}
        except asyncpg.InterfaceError as error:
            reply = {"error": "driver", "message": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
