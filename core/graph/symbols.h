/* Declared shapes, whose sizes may be symbols. Symbols are kept as a JSON object of integers. */
#ifndef CORE_SYMBOLS_H
#define CORE_SYMBOLS_H

#include <jansson.h>
#include <oprun/status.h>
#include <oprun/tensor.h>

/* The tensor that an input or variable declares; a symbol that has no size yet gives `unknown`. */
oprun_tensor declared_tensor(const json_t *declared, const json_t *symbols, int64_t unknown);

/* "f32[batch,3]" */
oprun_shape_text declared_shape(const json_t *declared);

/* Checks `actual` against the declaration, and gives its sizes to the symbols that have none. */
oprun_status symbols_bind(json_t *symbols, const json_t *declared, const oprun_tensor *actual,
                          oprun_error *error);

#endif
