/* The schema that a multi-party charter fixes. */
#pragma once

#include "attestation/charter.h"

/* Runs those of its steps that the served database has not had yet, in one transaction. */
SL_RESULT sl_schema_apply(const sl_charter *charter);

/* Runs the same steps, and rolls them back. */
SL_RESULT sl_schema_rehearse(const sl_charter *charter);
