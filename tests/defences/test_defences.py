"""Shows that the simulators can fail: each defence is taken out in turn, and one must notice.

The product has no switches for this. A test edits a copy of one source file, and links that into a
simulator of its own.
"""

import re
import subprocess
from typing import NamedTuple

import pytest

from defences.weakening import build_without

STORE = "sqlite-vfs/store"
AMBIENT = "server/engine/ambient.c"
GATE = "server/session/gate.c"
READER = "tests/simulator/rebuild.c"
REPLAY = "server/session/replay.c"
RUNS = 400  # at most: the expected failure ends them
LOST_BLOCK = "was changed or is missing|a node of the page map is unreadable"
NOT_REBUILT = "after a rebuild|the archive lacks the state"
NEEDLESS = "a conflict has no cause"
SWALLOWED = "wrong answer|a client was told of a write that was never committed"


class Defence(NamedTuple):
    source: str
    text: str
    replacement: str
    mode: str
    symptom: str

    @property
    def simulator(self):
        return "sessions" if self.mode in ("ordinary", "oblivious") else "simulator"


DEFENCES = {
    "tag check": Defence(
        f"{STORE}/blocks.c",
        "    if (status != SL_TAMPER)\n",
        "    if (status == SL_TAMPER)\n        return SL_OK;\n    if (status != SL_TAMPER)\n",
        "hostile",
        "wrong answer: block",
    ),
    "chain check": Defence(
        f"{STORE}/recover.c",
        "memcmp(record->previous_digest, tip->digest, SL_DIGEST_BYTES) != 0",
        "false",
        "hostile",
        "wrong answer",
    ),
    "counter comparison": Defence(
        f"{STORE}/recover.c",
        "return stale(tip->sequence, named);",
        "return SL_OK;",
        "hostile",
        "an acknowledged commit was lost",
    ),
    "digest in the counter comparison": Defence(
        f"{STORE}/recover.c",
        "memcmp(tip->digest, named->digest, SL_DIGEST_BYTES) != 0",
        "false",
        "hostile",
        "wrong answer",
    ),
    "sync before swap": Defence(
        f"{STORE}/anchor.c",
        "sl_file_sync(store->storage.blocks)",
        "SL_OK",
        "crashes",
        "after a crash: (block|the data file|the stored data)",
    ),
    "root's sync before swap": Defence(
        f"{STORE}/anchor.c",
        "sl_file_sync(store->storage.root)",
        "SL_OK",
        "crashes",
        "does not open after a crash",
    ),
    "halt after a failed sync": Defence(
        f"{STORE}/anchor.c",
        'sl_store_halt(store, "a sync");',
        "store->synced = target;",
        "faults",
        "a transaction began after a failed sync|" + LOST_BLOCK,
    ),
    "writer's wait for anchoring": Defence(
        f"{STORE}/anchor.c",
        "await_locked(store, sequence)",
        "await_locked(store, SL_MIN(sequence, store->head->tip.root_sequence))",
        "crashes",
        "an acknowledged commit was lost",
    ),
    "reader's wait for anchoring": Defence(
        f"{STORE}/snapshot.c",
        "*out = store->anchored;\n        store->anchored->readers++;",
        "(*out = store->head)->readers++;",
        "faults",
        "a reader saw an unanchored commit",
    ),
    "deferred block reuse": Defence(
        f"{STORE}/space.c",
        "if (target->undo->blocks & bit)",
        "if (false)",
        "faults",
        "was reused while state",
    ),
    "deferred block reuse for readers": Defence(
        f"{STORE}/space.c",
        "older && entry->birth <= older_sequence",
        "false",
        "faults",
        "was reused while state",
    ),
    "deferred root slot reuse": Defence(
        f"{STORE}/commit.c",
        "sl_store_await(store, tip->root_sequence)",
        "SL_OK",
        "crashes",
        "does not open after a crash",
    ),
    "new epoch at opening": Defence(
        f"{STORE}/open.c",
        "store->counter_value.epoch++;\n"
        "    sl_random(store->counter_value.instance_id, SL_ID_BYTES);",
        "store->counter_value.epoch = 1;",
        "faults",
        "two live copies both committed",
    ),
    "sync at opening": Defence(
        f"{STORE}/open.c",
        "SL_TRY(sl_file_sync(store->storage.blocks));",
        "",
        "upkeep",
        f"{LOST_BLOCK}|was cut short",
    ),
    "sync of a new database's content": Defence(
        f"{STORE}/create.c",
        "SL_TRY(sl_file_sync(store->storage.blocks));",
        "",
        "upkeep",
        f"{LOST_BLOCK}|was cut short",
    ),
    "blanking of the log in a rekey": Defence(
        f"{STORE}/rekey.c",
        "SL_TRY(sl_log_blank(txn->store->storage.blocks, sl_log_blocks(txn->store)));",
        "",
        "upkeep",
        "the old key opens a link",
    ),
    "halt after a failed change of key": Defence(
        f"{STORE}/rekey.c",
        'sl_store_halt(store, "a change of key");',
        "",
        "faults",
        LOST_BLOCK,
    ),
    "file counter's rewrite over itself": Defence(
        "counters/file_counter.c",
        "make_durable(counter, newest, &slots[newest])",
        "make_durable(counter, !newest, &slots[newest])",
        "crashes",
        "after a crash|an acknowledged commit was lost",
    ),
    "release of discarded blocks": Defence(
        f"{STORE}/space.c",
        "make_free(space, undo->group, target->live & ~undo->blocks);",
        "",
        "faults",
        "leaked",
    ),
    "PUT before swap": Defence(
        f"{STORE}/stream.c",
        "if (stream->has_cut && !stream->stats.failing)",
        "if (false)",
        "archive",
        NOT_REBUILT,
    ),
    "PUT's success before swap": Defence(
        f"{STORE}/anchor.c", " && archived == SL_OK", "", "archive", NOT_REBUILT
    ),
    "new number for each segment": Defence(
        f"{STORE}/stream.c", "stream->open.number++;", "", "archive", "put with two contents"
    ),
    "bound on a segment": Defence(
        f"{STORE}/stream.c",
        "object->writes.size + WRITE_HEADER_BYTES + size <= SL_OBJECT_WRITES_BYTES",
        "true",
        "archive",
        "memory is not bounded",
    ),
    "pin of a base": Defence(
        f"{STORE}/archive.c",
        "run->checkpoint = sl_txn_base(txn);",
        "static sl_snapshot copy; copy = *txn->base; copy.readers = 2; run->checkpoint = &copy;",
        "archive",
        "a base failed without cause",
    ),
    "verification of a base": Defence(
        f"{STORE}/archive.c",
        "SL_TRY(sl_blocks_unseal(&run->store->blocks, &item->ref, plain));",
        "",
        "archive",
        NOT_REBUILT,
    ),
    "refusal of a base with a gap after it": Defence(
        f"{STORE}/archive.c", "stream->stats.gaps == gaps", "true", "archive", NOT_REBUILT
    ),
    "refusal of the middle of a commit": Defence(
        f"{STORE}/open.c",
        "(*out)->head->tip.within_commit",
        "false",
        "archive",
        "the middle of a commit was not refused",
    ),
    "reader's following of the highest epoch": Defence(
        READER, "segment->content.epoch > epoch && ", "false && ", "archive", NOT_REBUILT
    ),
    "reader's exchange of the slots": Defence(
        READER,
        "sim_exchange_slots(self->files, self->log_records);",
        "return;",
        "archive",
        NOT_REBUILT,
    ),
    "gate's wait for the anchor": Defence(
        GATE,
        "settle(session, &session->own, state == SL_TX_NONE);",
        "settle(session, &session->own, false);",
        "ordinary",
        "a client was told of another's unanchored commit",
    ),
    "gate's wait after a procedure": Defence(
        GATE,
        "settle(session, &session->definer, state != SL_TX_ALONE);",
        "settle(session, &session->definer, false);",
        "ordinary",
        "a client was told of another's unanchored commit",
    ),
    "gate's holding of rows": Defence(
        GATE,
        "const bool holds = state == SL_TX_ALONE ||",
        "const bool holds =",
        "ordinary",
        "a client was told of (.* unanchored commit|a write that was never committed)",
    ),
    "mark": Defence(
        "server/limits/mark.c",
        "_Thread_local sl_mark sl_own_mark;",
        "_Thread_local sl_mark sl_own_mark, unread;\n#define sl_own_mark unread",
        "oblivious",  # which holds no rows: the gate would otherwise use a file that failed to open
        SWALLOWED,
    ),
    "mark of a failed allocation": Defence(
        "server/limits/meter.c",
        "sl_mark_fault(sl_fail_nomem());",
        ";",
        "ordinary",
        SWALLOWED,
    ),
    "mark of a failed read": Defence(
        "server/limits/mark.c",
        "if (sl_marked() && status != SL_COMMIT_UNKNOWN)",
        "if (status == SL_IO || (sl_marked() && status != SL_COMMIT_UNKNOWN))",
        "ordinary",
        f"{SWALLOWED}|unanchored",
    ),
    "replay's comparison": Defence(
        REPLAY,
        "sodium_memcmp(digest, entry.digest, sizeof digest) == 0",
        "true",
        "ordinary",
        "wrong answer: it is not what plain SQLite says in commit order",
    ),
    "replay's counts": Defence(
        REPLAY,
        "sl_ambient_set_counts(&session->own.ambient, record->counts);",
        "",
        "ordinary",
        f"wrong answer|{NEEDLESS}",
    ),
    "replay's deferral of keys": Defence(
        REPLAY,
        "same && defers)",
        "same && !defers && defers)",
        "ordinary",
        f"wrong answer|{NEEDLESS}",
    ),
    "replay's random values": Defence(
        AMBIENT, "if (!ambient->occasion)", "if (true)", "ordinary", NEEDLESS
    ),
    "replay's time": Defence(AMBIENT, "if (!current)", "if (true)", "ordinary", NEEDLESS),
    "conflict's wait for the anchor": Defence(
        REPLAY,
        "sl_database_settle(&session->own.access);",
        "",
        "ordinary",
        "a client was told of a conflict with an unanchored commit",
    ),
    "end of a revoked user's sessions": Defence(
        "server/admin/entries.c",
        "next->session->evict(next->old_key_hash);",
        ";",
        "ordinary",
        "a user committed after being revoked",
    ),
    "failure of a lost transaction": Defence(
        "server/session/transaction.c",
        "transaction->is_lost || is_guard_tripped(session)",
        "is_guard_tripped(session)",
        "ordinary",
        "a transaction lost its writes and did not fail",
    ),
}


@pytest.mark.parametrize("defence", DEFENCES.values(), ids=DEFENCES)
def test_the_simulator_notices_the_loss_of(defence, tmp_path):
    """A loss may show in several ways, and which comes first is chance. So the runs go on."""
    program = build_without(defence, defence.simulator, tmp_path)
    seed, others = 1, []
    while seed <= RUNS:
        command = [program, defence.mode, str(seed), str(RUNS + 1 - seed)]
        result = subprocess.run(command, capture_output=True, text=True)
        failure = re.match(r"seed (\d+): (.*)", result.stderr)
        assert failure, result.stderr or f"the simulator noticed only {others}"
        if result.returncode == 1 and re.search(defence.symptom, failure[2]):
            return
        others.append(failure[0])
        seed = int(failure[1]) + 1
    pytest.fail(f"the simulator noticed only {others}")
