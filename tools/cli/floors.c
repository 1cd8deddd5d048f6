#include "tools/cli/floors.h"

#include <stdlib.h>

typedef struct node_floor {
    const timing *timed;
    int64_t runs;
    double milliseconds; /* over all steps, and for one when printing */
    double floor;
    oprun_cost cost;
} node_floor;

/* A node starts, or with a change of -1 ends. */
typedef struct event {
    uint64_t time;
    int32_t change;
    node_floor *node;
} event;

struct floors {
    int32_t count;
    node_floor *nodes;
    event *events;
    int64_t steps;
    double milliseconds;
};

floors *floors_begin(pool *owner, const profile *timings) {
    floors *self = POOL_NEW(owner, floors, 1);
    node_floor *nodes = POOL_NEW(owner, node_floor, timings->count);
    event *events = POOL_NEW(owner, event, 2 * timings->count);
    if (!self || !nodes || !events) {
        return NULL;
    }
    for (int32_t i = 0; i < timings->count; i++) {
        nodes[i].timed = &timings->timings[i];
    }
    *self = (floors){.count = timings->count, .nodes = nodes, .events = events};
    return self;
}

static int earliest_first(const void *left, const void *right) {
    uint64_t a = ((const event *)left)->time;
    uint64_t b = ((const event *)right)->time;
    return (a > b) - (a < b);
}

void floors_add_step(floors *self, double milliseconds) {
    size_t count = 0;
    for (node_floor *node = self->nodes; node < self->nodes + self->count; node++) {
        if (node->runs != node->timed->runs) {
            node->runs = node->timed->runs;
            self->events[count++] = (event){node->timed->started, 1, node};
            self->events[count++] = (event){node->timed->ended, -1, node};
        }
    }
    qsort(self->events, count, sizeof(event), earliest_first);
    /* A clock that runs slower the more nodes are at work; each gets what it shows of its run. */
    double shared_clock = 0;
    int32_t running = 0;
    for (const event *at = self->events; at < self->events + count; at++) {
        shared_clock += running > 0 ? (double)(at->time - at[-1].time) / 1e6 / running : 0;
        at->node->milliseconds -= at->change * shared_clock;
        running += at->change;
    }
    self->milliseconds += milliseconds;
    self->steps++;
}

static oprun_cost cost_of(const graph_node *node) {
    const oprun_node *about = &node->about;
    oprun_cost cost = {.size = sizeof cost};
    for (int32_t i = 0; i < about->input_count; i++) {
        cost.bytes += node_reads(node, i) ? (double)oprun_bytes(about->inputs[i]) : 0;
    }
    for (int32_t i = 0; i < about->output_count; i++) {
        cost.bytes += about->outputs[i] ? (double)oprun_bytes(about->outputs[i]) : 0;
    }
    cost.bytes = node->needs.is_view ? 0 : cost.bytes;
    if (about->op->cost) {
        about->op->cost(about, &cost);
    }
    return cost;
}

static int largest_gap_first(const void *left, const void *right) {
    const node_floor *a = left;
    const node_floor *b = right;
    double difference = (b->milliseconds - b->floor) - (a->milliseconds - a->floor);
    return (difference > 0) - (difference < 0);
}

static void print_node(const node_floor *entry, const peak *limits, FILE *stream) {
    const oprun_node *node = &entry->timed->task->node->about;
    const oprun_cost arithmetic = {.multiply_adds = entry->cost.multiply_adds};
    bool is_arithmetic = entry->cost.multiply_adds > 0 &&
                         peak_seconds(limits, &arithmetic) >= peak_seconds(limits, &entry->cost);
    bool has_output = node->output_count > 0 && node->outputs[0];
    fprintf(stream, "%9.4f %9.4f %9.4f  %-6s  %-8s  %-24s  %s %s\n",
            entry->milliseconds - entry->floor, entry->milliseconds, entry->floor,
            is_arithmetic ? "fma" : "memory", oprun_phase_name(node->phase), node->op->name,
            node->name, has_output ? oprun_shape(node->outputs[0]).text : "");
}

void floors_print(floors *self, const peak *limits, FILE *stream) {
    double in_nodes = 0;
    double floor = 0;
    for (node_floor *node = self->nodes; node < self->nodes + self->count; node++) {
        node->cost = cost_of(node->timed->task->node);
        node->floor = node->runs > 0 ? peak_seconds(limits, &node->cost) * 1e3 : 0;
        node->milliseconds /= (double)self->steps;
        in_nodes += node->milliseconds;
        floor += node->floor;
    }
    qsort(self->nodes, (size_t)self->count, sizeof(node_floor), largest_gap_first);
    double step = self->milliseconds / (double)self->steps;
    fprintf(stream, "peak %.0f GFLOP/s; %.0f GB/s from the nearest cache, %.0f GB/s from memory\n",
            2 * limits->multiply_adds / 1e9, limits->bytes[0] / 1e9,
            limits->bytes[PEAK_SIZES - 1] / 1e9);
    fprintf(stream, "a mean step takes %.3f ms, %.3f of it outside nodes; its floor is %.3f ms\n",
            step, step - in_nodes, floor);
    fprintf(stream, "%9s %9s %9s  %-6s  %-8s  %-24s  %s\n", "gap ms", "ms", "floor ms", "bound",
            "phase", "op", "node");
    for (const node_floor *node = self->nodes; node < self->nodes + self->count; node++) {
        if (node->runs > 0) {
            print_node(node, limits, stream);
        }
    }
}
