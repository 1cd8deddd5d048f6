/* Asking for the layout in which activations flow between fast kernels. */
#ifndef KIT_LAYOUT_H
#define KIT_LAYOUT_H

#include <oprun/plugin.h>

/* In query(): every input and output of rank 3 and up is to be channels-last. */
static inline void kit_want_channels_last(const oprun_node *node, oprun_needs *out_needs) {
    for (int32_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] && node->inputs[index]->rank >= 3) {
            out_needs->input_layouts[index] = OPRUN_CHANNELS_LAST;
        }
    }
    for (int32_t index = 0; index < node->output_count; index++) {
        if (node->outputs[index] && node->outputs[index]->rank >= 3) {
            out_needs->output_layouts[index] = OPRUN_CHANNELS_LAST;
        }
    }
}

#endif
