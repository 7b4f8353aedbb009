#include "client/shell/report.h"

#include "client/shell/real.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char failure[2 * SL_MESSAGE_BYTES];
static enum {
    SETTLED, /* there is none, or it was printed here */
    WAITING,
    FETCHED,
} failure_state;

static char last_refusal[SL_MESSAGE_BYTES];
static bool failed;
static bool cut_short;
static sl_status named;
static volatile sig_atomic_t commit_in_flight;

static void print(const char *message) {
    (void)fflush(stdout);
    (void)fprintf(stderr, "Error: %s\n", message);
}

void sh_report_refusal(const char *message) {
    failed = true;
    if (strcmp(message, last_refusal) != 0)
        print(message);
    (void)snprintf(last_refusal, sizeof last_refusal, "%s", message);
}

void sh_report_failure(sl_status status, const char *message) {
    failed = true;
    /* Whatever follows, a script most needs to know that it cannot simply be run again. */
    if (sl_status_name(status) && named != SL_COMMIT_UNKNOWN)
        named = status;
    (void)snprintf(failure, sizeof failure, "%s", message);
    failure_state = WAITING;
}

void sh_report_shown(const char *message) {
    if (failure_state == WAITING && strncmp(message, failure, sizeof failure - 1) == 0)
        failure_state = FETCHED;
}

void sh_report_next_statement(void) {
    last_refusal[0] = '\0';
    if (failure_state == WAITING) {
        print(failure);
        failure_state = SETTLED;
    }
}

void sh_report_cut_short(void) {
    cut_short = true;
}

bool sh_is_cut_short(void) {
    return cut_short;
}

/* On a terminal, a failure that the shell passed over comes before the next prompt. */
SQLITE_API char *readline(const char *prompt);
char *readline(const char *prompt) {
    sh_report_next_statement();
    cut_short = false;
    return REAL_SYMBOL(readline)(prompt);
}

void sh_report_commit_in_flight(bool in_flight) {
    commit_in_flight = in_flight;
}

static void finish(int status, void *unused) {
    (void)unused;
    if (commit_in_flight)
        sh_report_failure(SL_COMMIT_UNKNOWN, "CommitUnknownError: the shell ended during a commit; "
                                             "check whether it happened before repeating it");
    if (failure_state == WAITING || (failure_state == FETCHED && status == 0))
        print(failure);
    if (named || (failed && status == 0)) {
        (void)fflush(NULL);
        _exit(named ? (int)named : 1);
    }
}

/* Handlers run in reverse order, so the shell's own have all run before this one. */
__attribute__((constructor)) static void watch_exit(void) {
    if (on_exit(finish, NULL) != 0)
        abort();
}
