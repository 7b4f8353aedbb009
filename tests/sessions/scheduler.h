/* Threads of which exactly one runs at a time, and the seed says which.
 *
 * A task runs until it sleeps or waits, here or on a mutex or a condition variable of the product.
 * The clock is simulated too: it moves only when no task can run. */
#pragma once

#include <stdint.h>

typedef struct sim_task sim_task;

/* Makes the calling thread the only task, and sets the clock back. */
void sim_scheduler_reset(void);

/* The new task can run from the caller's next sleep or wait on. */
sim_task *sim_spawn(void (*body)(void *argument), void *argument);
void sim_join(sim_task *task);

/* A sleep of 0 only lets the seed choose again among the tasks that can run. */
void sim_sleep(uint64_t duration_us);

/* `event` is any address. The run fails if every task is waiting. */
void sim_wait(const void *event);
void sim_wake(const void *event);
