/* The heap's side table, from addresses to what is known of them. The caller holds the lock. */
#ifndef CHECKER_HEAP_TABLE_H
#define CHECKER_HEAP_TABLE_H

#include "heap.h"

#include <string.h>

typedef struct heap_slot {
    const void *address; /* NULL if the slot is empty */
    size_t bytes;
    heap_block *block; /* NULL unless it is watched */
} heap_slot;

static inline size_t table_home(const heap *self, const void *address) {
    return (size_t)((uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 24) & (self->capacity - 1);
}

/* The slot of `address`, or the empty one where it belongs. */
static inline heap_slot *table_probe(const heap *self, const void *address) {
    size_t at = table_home(self, address);
    while (self->slots[at].address && self->slots[at].address != address) {
        at = (at + 1) & (self->capacity - 1);
    }
    return &self->slots[at];
}

static inline heap_slot *table_find(const heap *self, const void *address) {
    heap_slot *slot = self->slots ? table_probe(self, address) : NULL;
    return slot && slot->address ? slot : NULL;
}

static inline bool table_add(heap *self, heap_slot entry) {
    if (!self->slots || self->used * 2 >= self->capacity) {
        size_t old_capacity = self->slots ? self->capacity : 0;
        size_t capacity = old_capacity ? old_capacity * 2 : 1024;
        heap_slot *old = self->slots;
        heap_slot *grown = self->take(sizeof(void *), capacity * sizeof *grown);
        if (!grown) {
            return false;
        }
        self->slots = memset(grown, 0, capacity * sizeof *grown);
        self->capacity = capacity;
        for (size_t i = 0; i < old_capacity; i++) {
            if (old[i].address) {
                *table_probe(self, old[i].address) = old[i];
            }
        }
        self->give(old);
    }
    heap_slot *slot = table_probe(self, entry.address);
    self->used += slot->address == NULL;
    *slot = entry;
    return true;
}

/* Closes the gap by moving back each later entry that would otherwise be cut off from its home. */
static inline void table_remove(heap *self, heap_slot *slot) {
    size_t mask = self->capacity - 1;
    size_t gap = (size_t)(slot - self->slots);
    for (size_t at = (gap + 1) & mask; self->slots[at].address; at = (at + 1) & mask) {
        if (((at - table_home(self, self->slots[at].address)) & mask) >= ((at - gap) & mask)) {
            self->slots[gap] = self->slots[at];
            gap = at;
        }
    }
    self->slots[gap].address = NULL;
    self->used--;
}

#endif
