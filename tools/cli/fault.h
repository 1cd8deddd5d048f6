/* What the command does when a run fails: saving what is whole, and writing up the checker's
 * finding. */
#ifndef CLI_FAULT_H
#define CLI_FAULT_H

#include "core/plugin/registry.h"

#include <jansson.h>

typedef struct app app;

typedef struct finding {
    uint32_t flags;
    json_t *details;
    struct finding *next;
    char text[];
} finding;

/* Zeroed at the start. It outlives the app's other parts, since shutting down can be at fault too.
 */
typedef struct fault_log {
    _Atomic(finding *) findings;
    char *folder;     /* where finding.json and replay.bin go; NULL for nowhere */
    char *checkpoint; /* set once training is under way */
} fault_log;

/* Sends the registry's findings to the app. */
void faults_listen(app *self);
oprun_status faults_write_to(app *self, const char *folder, const char *checkpoint,
                             oprun_error *error);

/* The finding that `error` is the headline of, or NULL. */
const finding *fault_behind(const app *self, const oprun_error *error);

/* What a replay file keeps of a finding; NULL if memory is refused. */
json_t *fault_notes(const app *self, const finding *found);

/* Tells the user of a failed command. A step that the gate refused is first repeated under the
 * checker, if that was off. */
void fault_conclude(app *self, oprun_status status, oprun_error *error);

/* After app_close(): tells of a finding that stopped nothing, and gives the final status. */
oprun_status faults_finish(app *self, oprun_status status);

#endif
