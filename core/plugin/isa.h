/* The instruction sets that kernels are built for. */
#ifndef CORE_ISA_H
#define CORE_ISA_H

#include <oprun/status.h>

/* The names of those that this CPU runs, worst first; NULL past the last. */
const char *isa_available(int index);

/* `wanted`, if this CPU runs it; the best there is if `wanted` is NULL or empty. */
oprun_status isa_choose(const char *wanted, const char **out_isa, oprun_error *error);

#endif
