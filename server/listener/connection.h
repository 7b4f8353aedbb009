/* One client's connection up to its session: TLS, who it is, and requests to cancel. */
#pragma once

#include "server/listener/seats.h"

/* Serves the seat's socket to the end, and leaves it open. */
void sl_connection_serve(sl_seat *seat);

/* Tells a client that there is no room for it. */
void sl_connection_turn_away(int fd);
