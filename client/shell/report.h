/* Failures that must reach the user and the exit status, although the shell ignores many results:
 * left alone, a .dump that meets damaged storage names no cause and exits 0. */
#pragma once

#include "common/status.h"

#include <stdbool.h>

/* Prints why something was not done, once between statements. The shell will not exit 0. */
void sh_report_refusal(const char *message);

/* Notes an error that a plain database never gives. It is printed if the shell passes over it. */
void sh_report_failure(sl_status status, const char *message);

/* The shell has asked for this message, so it will print it. */
void sh_report_shown(const char *message);

/* The shell has moved on to another statement. */
void sh_report_next_statement(void);

/* The shell has dropped part of its script. That holds until a person is prompted. */
void sh_report_cut_short(void);
bool sh_is_cut_short(void);

/* Repeated Ctrl-C makes the shell exit in the middle of a request. */
void sh_report_commit_in_flight(bool in_flight);
