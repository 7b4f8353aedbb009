#include "tests/sessions/oracle.h"

#include "tests/sessions/conflicts.h"
#include "tests/sessions/host.h"
#include "tests/sessions/plain.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define STATES_MAX 1024

typedef struct {
    const sim_transaction *transaction;
    uint64_t sequence;
    bool denied; /* its client was told that it failed, so it must never be anchored */
    sqlite3 *db; /* NULL until it is needed */
} state;

static state history[STATES_MAX];
static size_t newest;
static size_t known;
static unsigned revoked_users; /* a bit for each */
static uint64_t latest_revocation;

void sim_oracle_start(void) {
    newest = known = 0;
    revoked_users = 0;
    latest_revocation = 0;
    history[0] = (state){.db = sim_plain_copy(NULL)};
}

void sim_oracle_stop(void) {
    for (size_t i = 0; i <= newest; i++)
        sqlite3_close(history[i].db);
}

size_t sim_oracle_known(void) {
    return known;
}

size_t sim_oracle_newest(void) {
    return newest;
}

const sim_transaction *sim_oracle_maker(size_t index) {
    return history[index].transaction;
}

uint64_t sim_oracle_sequence(size_t index) {
    return history[index].sequence;
}

uint64_t sim_oracle_latest_revocation(void) {
    return latest_revocation;
}

void sim_oracle_revoke(unsigned user, uint64_t sequence) {
    latest_revocation = sequence;
    revoked_users |= 1U << user;
    sim_tally("revocations");
}

void sim_condemn(const sim_transaction *transaction, const char *verdict) {
    sim_print_transaction(transaction);
    (void)fflush(stdout);
    sim_fail("%s", verdict);
}

void sim_oracle_commit(sim_transaction *transaction, uint64_t sequence) {
    SIM_REQUIRE(transaction, "a request that cannot write made a commit");
    if (transaction->state != 0)
        sim_condemn(transaction, "a transaction committed twice");
    if (revoked_users >> transaction->user & 1)
        sim_condemn(transaction, "a user committed after being revoked");
    SIM_REQUIRE(newest + 1 < STATES_MAX, "the history is too long");
    if (history[newest].sequence > sim_host_anchored())
        sim_tally("commits on an unanchored commit");
    transaction->state = ++newest;
    history[newest] = (state){.transaction = transaction, .sequence = sequence};
    sim_tally("commits");
}

/* --- Replaying a transaction --- */

static bool has_count(sim_kind kind) {
    return kind == SIM_CHANGE || kind == SIM_COPY_IN || kind == SIM_COPY_OUT;
}

/* Rows that come before an error must be the first rows of the right answer. */
static bool agrees(const sim_exchange *exchange, const sim_reply *right) {
    const sim_reply *told = &exchange->reply;
    if (told->rows > right->rows || told->digest != right->digest ||
        (*told->counts && strcmp(told->counts, right->counts) != 0))
        return false;
    if (told->outcome == SIM_REFUSED) /* COPY adds the line's number */
        return right->outcome == SIM_REFUSED &&
               (told->terse || strstr(told->message, right->message));
    if (told->outcome != SIM_DONE || exchange->statement->kind == SIM_ROLLBACK)
        return true;
    return right->outcome == SIM_DONE && told->rows == right->rows &&
           (told->count == right->count || !has_count(exchange->statement->kind));
}

/* A statement that failed has no effect. But in the request that made a commit every statement has
 * run, whatever its client heard afterwards. */
static bool has_run(const sim_transaction *transaction, size_t index) {
    return sim_is_answered(&transaction->exchanges[index]->reply) ||
           (transaction->state != 0 && index >= transaction->sent_from);
}

/* A statement that does not compile takes no snapshot. So before the first statement that has taken
 * one, SQLite may answer it from an older state than the rest of its transaction. */
static bool precedes_snapshot(const sim_transaction *transaction, size_t index) {
    for (size_t i = 0; i < index; i++) {
        const sim_exchange *earlier = transaction->exchanges[i];
        const sim_kind kind = earlier->statement->kind;
        if (earlier->reply.outcome == SIM_DONE && kind != SIM_SAVEPOINT &&
            kind != SIM_ROLLBACK_TO &&
            (kind != SIM_BEGIN || earlier->statement == &sim_begin_immediate))
            return false;
    }
    const sim_reply *reply = &transaction->exchanges[index]->reply;
    return sim_is_explicit(transaction) && reply->outcome == SIM_REFUSED &&
           strncmp(reply->sqlstate, "42P0", 4) == 0;
}

static bool check(const sim_exchange *exchange, sim_reply right, bool explain) {
    const bool agreed = agrees(exchange, &right);
    if (explain && !agreed)
        printf("  %s\n    was told '%s', but plain SQLite has '%s', %" PRIu64
               " rows, count %" PRId64 " [%s] %s\n",
               exchange->statement->sql, exchange->reply.value, right.value, right.rows,
               right.count, right.counts, right.message);
    return agreed;
}

/* Returns whether every reply was right. With `explain` it prints what is wrong. */
static bool replay(sqlite3 *db, const sim_transaction *transaction, bool explain) {
    bool right = true;
    sim_plain_surround(db, &transaction->surroundings);
    for (size_t i = 0; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        const bool ran = has_run(transaction, i);
        if ((!ran && exchange->reply.rows == 0) || precedes_snapshot(transaction, i))
            continue;
        right &= check(exchange, (ran ? sim_plain_run : sim_plain_try)(db, exchange), explain);
    }
    const sim_exchange *afterwards = transaction->afterwards;
    if (afterwards) {
        if (!sqlite3_get_autocommit(db)) /* an error has ended it */
            (void)sim_plain_run(db, &(sim_exchange){.statement = &sim_rollback});
        right &= check(afterwards, sim_plain_run(db, afterwards), explain);
    }
    return right;
}

static sqlite3 *database_at(size_t index) {
    state *at = &history[index];
    if (!at->db) {
        at->db = sim_plain_copy(database_at(index - 1));
        (void)replay(at->db, at->transaction,
                     false); /* its replies are judged once they have come */
        if (!sqlite3_get_autocommit(at->db))
            sim_condemn(at->transaction, "a transaction committed before its end");
    }
    return at->db;
}

bool sim_oracle_answers_fit(const sim_transaction *transaction, size_t index) {
    sqlite3 *db = sim_plain_copy(database_at(index));
    const bool fit = replay(db, transaction, false);
    sqlite3_close(db);
    return fit;
}

/* --- Verdicts --- */

static const sim_exchange *last_of(const sim_transaction *transaction) {
    return transaction->exchanges[transaction->count - 1];
}

/* Whether the client may take it that its writes have committed. A write's rows say so too. */
static bool is_acknowledged(const sim_transaction *transaction) {
    const sim_exchange *last = last_of(transaction);
    if (sim_is_explicit(transaction))
        return last->statement->kind == SIM_COMMIT && last->reply.outcome == SIM_DONE;
    return sim_may_write(last->statement) &&
           (last->reply.outcome == SIM_DONE || last->reply.rows > 0);
}

static bool is_denied(const sim_transaction *transaction) {
    for (size_t i = transaction->sent_from; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        if (exchange->reply.outcome == SIM_REFUSED || exchange->reply.outcome == SIM_FAILED ||
            exchange->statement->kind == SIM_ROLLBACK)
            return true;
    }
    return false;
}

static void check_denials(uint64_t anchored) {
    for (size_t i = 1; i <= newest && history[i].sequence <= anchored; i++)
        if (history[i].denied)
            sim_condemn(history[i].transaction, "a transaction that was reported as failed took "
                                                "effect");
}

static void learn(const sim_transaction *transaction, size_t index, const char *otherwise) {
    if (transaction->told_at == SIM_UNTOLD)
        return;
    if (history[index].sequence > transaction->told_at)
        sim_condemn(transaction, otherwise);
    known = SL_MAX(known, index);
}

static void judge_committed(const sim_transaction *transaction) {
    state *made = &history[transaction->state];
    sqlite3 *db = sim_plain_copy(database_at(transaction->state - 1));
    if (!replay(db, transaction, true))
        sim_condemn(transaction, "wrong answer: it is not what plain SQLite says in commit order");
    if (made->db || !sqlite3_get_autocommit(db))
        sqlite3_close(db);
    else
        made->db = db;

    made->denied = is_denied(transaction);
    learn(transaction, transaction->state, "a client was told of its own unanchored commit");
    if (!is_acknowledged(transaction))
        sim_tally(made->denied ? "commits written and then reported as failed"
                               : "commits in doubt");
}

static bool writes_anything(const sim_transaction *transaction) {
    bool writes = false;
    for (size_t i = 0; i < transaction->count; i++)
        writes |= sim_may_write(transaction->exchanges[i]->statement);
    return writes;
}

/* Whether the transaction, which made no commit, can have run on that state. */
static bool fits(const sim_transaction *transaction, size_t index, bool *answers_fit) {
    sqlite3 *db = sim_plain_copy(database_at(index));
    bool fit = replay(db, transaction, false);
    *answers_fit |= fit;
    if (fit && is_acknowledged(transaction) && writes_anything(transaction)) {
        if (!has_run(transaction, transaction->count - 1))
            (void)sim_plain_run(db, last_of(transaction));
        fit = sim_plain_equal(db, database_at(index));
    }
    sqlite3_close(db);
    return fit;
}

static _Noreturn void condemn_answer(const sim_transaction *transaction) {
    for (size_t index = transaction->oldest_state; index <= newest; index++) {
        printf("in the state of sequence %" PRIu64 ":\n", history[index].sequence);
        (void)replay(sim_plain_copy(database_at(index)), transaction, true);
    }
    sim_condemn(transaction, "wrong answer: plain SQLite gives it in no current state");
}

/* The oldest state that fits is the one most likely to be anchored. */
static void judge_uncommitted(const sim_transaction *transaction) {
    bool answers_fit = false;
    size_t index = transaction->oldest_state;
    while (index <= newest && !fits(transaction, index, &answers_fit))
        index++;
    if (index > newest && answers_fit)
        sim_condemn(transaction, "a client was told of a write that was never committed");
    if (index > newest)
        condemn_answer(transaction);
    learn(transaction, index, "a client was told of another's unanchored commit");
    if (transaction->told_at != SIM_UNTOLD && history[index].sequence > transaction->began_at &&
        writes_anything(transaction))
        sim_tally(last_of(transaction)->reply.outcome == SIM_REFUSED
                      ? "errors that waited for another's commit"
                      : "replies that waited for another's commit");
}

static void tally_answers(const sim_transaction *transaction) {
    for (size_t i = 0; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        const sim_statement *statement = exchange->statement;
        if (exchange->reply.outcome != SIM_DONE || exchange->transaction != transaction)
            continue;
        sim_tally("answers checked");
        if (statement->tally)
            sim_tally(statement->tally);
        if (statement->kind == SIM_CALL)
            sim_tally(sim_is_explicit(transaction) ? "CALL, joined" : "CALL, standalone");
    }
    const sim_exchange *last = last_of(transaction);
    if (last->statement->kind == SIM_CHANGE && last->reply.bytes > 1 << 17)
        sim_tally(last->reply.bytes > 1 << 20 ? "held rows over 1 MiB" : "held rows over 128 KiB");
}

void sim_oracle_judge(const sim_transaction *transaction) {
    for (size_t i = 0; i < transaction->count; i++) {
        sim_exchange apart = *transaction->exchanges[i];
        *apart.reply.counts = '\0';
        if (precedes_snapshot(transaction, i))
            judge_uncommitted(&(sim_transaction){.exchanges = {&apart},
                                                 .count = 1,
                                                 .oldest_state = transaction->oldest_state,
                                                 .told_at = SIM_UNTOLD});
    }
    if (transaction->state != 0)
        judge_committed(transaction);
    else
        judge_uncommitted(transaction);
    check_denials(sim_host_anchored());
    const size_t cause = sim_judge_conflict(transaction);
    known = SL_MAX(known, cause);
    sim_tally_replays(transaction);
    tally_answers(transaction);
}

void sim_oracle_reopened(uint64_t sequence) {
    SIM_REQUIRE(history[known].sequence <= sequence,
                "an acknowledged commit was lost: the database opened at %" PRIu64, sequence);
    check_denials(sequence);
    for (; history[newest].sequence > sequence; newest--) {
        sqlite3_close(history[newest].db);
        sim_tally("unanchored commits lost");
    }
    known = newest;
}
