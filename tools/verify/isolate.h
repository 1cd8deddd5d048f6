/* Running plugins' code in a child process, so that a crash or a hang is only one failure. The
 * parent must never have used libuv's pool, whose threads a child would lack. */
#ifndef VERIFY_ISOLATE_H
#define VERIFY_ISOLATE_H

#include "tools/verify/case.h"

#include <stdatomic.h>

/* Lives in shared memory. */
typedef struct cell {
    atomic_uint pulse; /* the child raises it with each case; a hang is a time without that */
    failure found;
    bool has_ended; /* by returning */
    oprun_status status;
    oprun_error error;
} cell;

/* Zeroed memory that children share, which lasts as long as the process; NULL if refused. */
void *shared_allocate(size_t count, size_t size);

typedef oprun_status (*isolated_job)(void *context, oprun_error *error);

/* Gives what the job gave, or OPRUN_FAULT with `found` filled in if it died or hung. */
oprun_status isolate(cell *shared, double patience_seconds, isolated_job job, void *context,
                     oprun_error *error);

#endif
