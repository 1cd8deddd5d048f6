/* When the Winograd kernels take a node: by the plugin's option, and by a model of the costs. */
#ifndef CONV_CHOICE_H
#define CONV_CHOICE_H

#include <oprun/plugin.h>

/* The plugin's init(), for the option winograd=auto|off|always. */
oprun_status conv_init(const oprun_host *host, const char *options, void **out_instance,
                       oprun_error *error);

/* From shapes alone, so that the choice is the same in every run. */
bool conv_wants_winograd(const oprun_node *node, const void *instance);

#endif
