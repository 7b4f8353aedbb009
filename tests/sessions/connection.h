/* A connection to a production session, which runs as a task of its own. */
#pragma once

#include "tests/sessions/record.h"

typedef struct sim_connection sim_connection;

typedef struct {
    uint8_t type;
    sl_reader body;   /* lasts until the next receive */
    uint64_t left_at; /* the sequence that the counter held as its first byte left the server */
} sim_message;

/* The session's commits are those of whichever transaction `writer` points to at the time. */
sim_connection *sim_connect(unsigned user, sim_transaction *const *writer);

/* Hangs up, and waits for the session to end. */
void sim_disconnect(sim_connection *connection);

/* Sends what is in `messages`, and empties it. */
void sim_send(sim_connection *connection, sl_writer *messages);

/* False if the session has ended first. */
bool sim_receive(sim_connection *connection, sim_message *message);
