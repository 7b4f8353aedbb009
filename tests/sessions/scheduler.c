#include "tests/sessions/scheduler.h"

#include "common/bytes.h"
#include "sqlite-vfs/vfs/vfs.h"
#include "tests/sessions/wrap.h"
#include "tests/simulator/chance.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#define TASKS_MAX 16
#define NEVER UINT64_MAX
#define SECOND_US UINT64_C(1000000)
#define YEAR_2000_JULIAN_MS INT64_C(211813444800000)
#define PATIENCE_US (3600 * SECOND_US) /* a run that lasts longer is going round in circles */

struct sim_task {
    enum {
        UNUSED,
        LIVE,
        ENDED
    } state;
    const void *event; /* that it waits for, or NULL */
    uint64_t due_us;   /* from when it can run without that event */
    sem_t baton;
    pthread_t thread;
    void (*body)(void *argument);
    void *argument;
};

static sim_task tasks[TASKS_MAX];
static sim_task *running;
static uint64_t now_us;

void sim_scheduler_reset(void) {
    running = &tasks[0];
    *running = (sim_task){.state = LIVE};
    sem_init(&running->baton, 0, 0);
    now_us = SECOND_US;
}

static sim_task *choose(void) {
    uint64_t earliest_us = NEVER;
    for (size_t i = 0; i < TASKS_MAX; i++)
        if (tasks[i].state == LIVE)
            earliest_us = SL_MIN(earliest_us, tasks[i].due_us);
    SIM_REQUIRE(earliest_us < PATIENCE_US, "deadlock: every task is waiting");
    now_us = SL_MAX(now_us, earliest_us);

    sim_task *ready[TASKS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < TASKS_MAX; i++)
        if (tasks[i].state == LIVE && tasks[i].due_us <= now_us)
            ready[count++] = &tasks[i];
    SIM_REQUIRE(count > 0, "the earliest task cannot run");
    return ready[sim_below(count)];
}

static void take_baton(sim_task *self) {
    while (sem_wait(&self->baton) != 0) {
    }
}

/* Returns whether the event came before the deadline. */
static bool suspend(const void *event, uint64_t deadline_us) {
    sim_task *self = running;
    self->event = event;
    self->due_us = deadline_us;
    sim_task *next = running = choose();
    if (next != self) {
        sem_post(&next->baton);
        take_baton(self);
    }
    const bool woken = !self->event;
    self->event = NULL;
    return woken;
}

void sim_sleep(uint64_t duration_us) {
    (void)suspend(NULL, now_us + duration_us);
}

void sim_wait(const void *event) {
    (void)suspend(event, NEVER);
}

void sim_wake(const void *event) {
    for (size_t i = 0; i < TASKS_MAX; i++) {
        if (tasks[i].event == event) {
            tasks[i].event = NULL;
            tasks[i].due_us = now_us;
        }
    }
}

static void *run_task(void *argument) {
    sim_task *self = argument;
    take_baton(self);
    self->body(self->argument);
    self->state = ENDED;
    sim_wake(self);
    running = choose();
    sem_post(&running->baton);
    return NULL;
}

sim_task *sim_spawn(void (*body)(void *argument), void *argument) {
    sim_task *task = tasks;
    while (task->state != UNUSED)
        SIM_REQUIRE(++task < tasks + TASKS_MAX, "too many tasks");
    *task = (sim_task){.state = LIVE, .body = body, .argument = argument};
    sem_init(&task->baton, 0, 0);
    SIM_REQUIRE(pthread_create(&task->thread, NULL, run_task, task) == 0, "no thread for a task");
    return task;
}

void sim_join(sim_task *task) {
    while (task->state != ENDED)
        sim_wait(task);
    pthread_join(task->thread, NULL);
    sem_destroy(&task->baton);
    task->state = UNUSED;
}

/* --- The product's own waits, and its clock --- */

SIM_WRAP(clock_gettime);
SIM_WRAP(sl_vfs_init);
SIM_WRAP(pthread_mutex_lock);
SIM_WRAP(pthread_cond_wait);
SIM_WRAP(pthread_cond_timedwait);
SIM_WRAP(pthread_cond_signal);
SIM_WRAP(pthread_cond_broadcast);

int wrap_clock_gettime(clockid_t clock, struct timespec *out) {
    (void)clock;
    *out = (struct timespec){(time_t)(now_us / SECOND_US), (long)(now_us % SECOND_US * 1000)};
    return 0;
}

static int tell_time(sqlite3_vfs *vfs, sqlite3_int64 *julian_ms) {
    (void)vfs;
    *julian_ms = YEAR_2000_JULIAN_MS + (sqlite3_int64)(now_us / 1000);
    return SQLITE_OK;
}

/* The linker cannot redirect SQLite's own look at the clock, which is in a shared library. */
sl_status wrap_sl_vfs_init(sl_vfs *vfs, const char *name) {
    SL_TRY(real_sl_vfs_init(vfs, name));
    vfs->base.xCurrentTimeInt64 = tell_time;
    return SL_OK;
}

int wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
    while (pthread_mutex_trylock(mutex) != 0)
        sim_sleep(1000);
    return 0;
}

static int wait_unlocked(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_us) {
    pthread_mutex_unlock(mutex);
    const bool woken = suspend(condition, deadline_us);
    wrap_pthread_mutex_lock(mutex);
    return woken ? 0 : ETIMEDOUT;
}

int wrap_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    return wait_unlocked(condition, mutex, NEVER);
}

int wrap_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                const struct timespec *deadline) {
    const uint64_t seconds = (uint64_t)deadline->tv_sec;
    return wait_unlocked(condition, mutex,
                         seconds * SECOND_US + (uint64_t)deadline->tv_nsec / 1000);
}

/* POSIX lets a signal wake more than one thread. */
int wrap_pthread_cond_signal(pthread_cond_t *condition) {
    sim_wake(condition);
    return 0;
}

int wrap_pthread_cond_broadcast(pthread_cond_t *condition) {
    sim_wake(condition);
    return 0;
}
