/* The line of numbers from which the launcher makes its status and metrics: see
 * docs/guide/monitoring.md. The host reads it, so it has fixed names and totals, and nothing of any
 * one user or statement. */
#pragma once

#include "server/listener/watcher.h"

/* `fault` is why commits are impossible, or SL_OK. */
void sl_report_print(const sl_watcher *watcher, sl_status fault);
