/* The production server's instance on a simulated machine, and all that the host does to it. */
#pragma once

#include "server/instance/instance.h"
#include "tests/sessions/record.h"
#include "tests/simulator/machine.h"

/* Each fault strikes one time in so many, or never for 0. */
typedef struct {
    unsigned step_odds; /* of a step of a file or of the counter */
    unsigned allocation_odds;
    unsigned crash_odds;
    bool small_values; /* the host sets the limits low */
    bool little_memory;
} sim_faults;

void sim_host_init(void);

/* Makes a machine with no database. */
void sim_host_reset(bool oblivious);

/* Starts the server with no faults, and creates the database if there is none. */
void sim_host_start(void);
void sim_host_set_faults(sim_faults faults);

/* Perhaps fills or empties the disk, or lets a second copy take over. */
void sim_host_meddle(void);

/* Needs every session to have ended. Perhaps cuts the power. */
void sim_host_stop(void);

sl_instance *sim_host_instance(void);
bool sim_host_is_oblivious(void);
bool sim_host_has_crashed(void);

/* Whether the server can commit nothing more until it is started again. */
bool sim_host_has_halted(void);

/* The sequence that the counter holds at this moment. */
uint64_t sim_host_anchored(void);

/* The errors that the host has given cause for, as SIM_STATUS bits: by its faults since the last
 * call, and by what lasts. */
unsigned sim_host_take_excuses(void);

#define SIM_TOO_BIG SIM_STATUS(SL_INVALID) /* the excuse of a low limit on values */

/* Marks this thread as a session's. Its allocations can fail from now on, and its commits are those
 * of whichever transaction `writer` points to at the time. */
void sim_host_adopt_thread(sim_transaction *const *writer);
