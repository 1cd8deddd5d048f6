/* Turning attributes as they are stored into the typed values that plugins see. */
#ifndef CORE_ATTRS_H
#define CORE_ATTRS_H

#include "core/base/pool.h"

#include <jansson.h>
#include <oprun/builder.h>

int32_t attrs_count(const oprun_attr *declared);
/* The index of the declaration with this name, or -1. */
int32_t attrs_find(const oprun_attr *declared, const char *name);
/* "an integer", "a list of numbers", ... */
const char *attr_type_text(int32_t type);

/* `given` is an object of plain values, or NULL; see model_attrs() for options and paths. Unknown,
 * missing and ill-typed attributes are refused. */
oprun_status attrs_parse(pool *owner, const oprun_attr *declared, const json_t *given,
                         const oprun_value **out_values, oprun_error *error);

/* A number as attributes store it, inf and NaN included; NULL if memory is refused. */
json_t *attr_pack_real(double real);

/* The reverse of attrs_parse(), for an op; NULL if memory is refused. */
json_t *attrs_pack(const oprun_attr *declared, const oprun_value *values);

/* The attributes of a node that a rule emits; see oprun_builder.emit. */
oprun_status attrs_inherit(pool *owner, const oprun_attr *declared, const oprun_node *like,
                           const oprun_setting *settings, const oprun_value **out_values,
                           oprun_error *error);

#endif
