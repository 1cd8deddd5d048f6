/* Giving a plan's variables their memory and their first values. */
#ifndef CORE_VARIABLES_H
#define CORE_VARIABLES_H

#include "core/train/session.h"

/* A variable with no stored tensor gets one: from its initialiser if the model declares it, else
 * zeros, as the slots of optimizers and averagers start. */
oprun_status variables_bind(session *run, plan *work, oprun_error *error);

#endif
