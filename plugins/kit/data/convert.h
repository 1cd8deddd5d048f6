/* Changing the element type of data that comes from outside, without changing its meaning. */
#ifndef KIT_DATA_CONVERT_H
#define KIT_DATA_CONVERT_H

#include <oprun/status.h>
#include <oprun/tensor.h>

/* Fills `to` from `from`, in memory order; they hold equally many elements and do not overlap.
 * Float types round, and take inf and NaN as they are. The error names the first element that an
 * integer or bool cannot hold exactly, or that is finite and would become inf. */
oprun_status kit_convert(const oprun_tensor *from, const oprun_tensor *to, oprun_error *error);

#endif
