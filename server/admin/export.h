/* SEALITE EXPORT: the user's database as an ordinary SQLite file. */
#pragma once

#include "server/session/session.h"

SL_RESULT sl_admin_export(sl_session *session);
