"""A service for notes, on FastAPI and asynchronous SQLAlchemy. README.md says how to run it."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Request, status
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy import exc, select
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import sealite

# A URL without a path takes the profile from $SEALITE_PROFILE.
engine = create_async_engine("sealite://")
sessions = async_sessionmaker(engine, expire_on_commit=False)


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]


class Draft(BaseModel):
    text: Annotated[str, Field(max_length=100_000)]


class Saved(BaseModel):
    id: int
    text: str


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


@app.post("/notes", status_code=status.HTTP_201_CREATED)
async def add_note(draft: Draft) -> Saved:
    # The commit is here, since a dependency's clean-up would run after the response has gone.
    async with sessions.begin() as session:
        session.add(note := Note(text=draft.text))
    return Saved(id=note.id, text=note.text)


@app.get("/notes")
async def list_notes() -> list[Saved]:
    async with sessions() as session:
        notes = await session.scalars(select(Note).order_by(Note.id))
        return [Saved(id=note.id, text=note.text) for note in notes]


@app.exception_handler(RequestValidationError)
async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the input, and so fails if that is not valid Unicode."""
    detail = [{"loc": problem["loc"], "msg": problem["msg"]} for problem in error.errors()]
    return JSONResponse({"detail": detail}, 422)


@app.exception_handler(exc.OperationalError)
@app.exception_handler(exc.TimeoutError)
async def unavailable(_: Request, error: Exception) -> JSONResponse:
    """Nothing is repeated here: a commit in doubt may have happened, and only the caller can say
    whether a second note would do harm."""
    if isinstance(getattr(error, "orig", None), sealite.CommitUnknownError):
        detail = "the note may or may not have been saved; check before you send it again"
    else:
        detail = "the database is unavailable, and nothing was saved; try again"
    return JSONResponse({"detail": detail}, status.HTTP_503_SERVICE_UNAVAILABLE)


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))
