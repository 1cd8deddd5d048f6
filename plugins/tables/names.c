#include "names.h"

#include <stdlib.h>
#include <xxhash.h>

cell name_at(const name_set *names, int64_t index) {
    size_t start = index > 0 ? names->ends[index - 1] : 0;
    return (cell){names->text + start, names->ends[index] - start};
}

static uint32_t *slot_of(const name_set *names, cell name) {
    for (size_t at = XXH3_64bits(name.text, name.length);; at++) {
        uint32_t *slot = &names->slots[at & (names->slot_count - 1)];
        if (*slot == 0 || cell_equals(name_at(names, *slot - 1), name.text, name.length, false)) {
            return slot;
        }
    }
}

int64_t name_find(const name_set *names, cell name) {
    return names->count > 0 ? (int64_t)*slot_of(names, name) - 1 : -1;
}

static oprun_status grow_slots(name_set *names, oprun_error *error) {
    size_t count = names->slot_count > 0 ? 2 * names->slot_count : 64;
    uint32_t *slots = names->count < INT32_MAX / 2 ? calloc(count, sizeof *slots) : NULL;
    if (!slots) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no room for more than %lld different ids",
                          (long long)names->count);
    }
    free(names->slots);
    names->slots = slots;
    names->slot_count = count;
    for (int64_t index = 0; index < names->count; index++) {
        *slot_of(names, name_at(names, index)) = (uint32_t)index + 1;
    }
    return OPRUN_OK;
}

oprun_status name_add(name_set *names, cell name, oprun_error *error) {
    if ((size_t)names->count >= names->slot_count / 2) {
        OPRUN_TRY(grow_slots(names, error));
    }
    size_t start = names->count > 0 ? names->ends[names->count - 1] : 0;
    OPRUN_TRY(reserve(&names->text, &names->text_capacity, start + name.length + 1, error));
    OPRUN_TRY(reserve(&names->ends, &names->ends_capacity,
                      (size_t)(names->count + 1) * sizeof *names->ends, error));
    memcpy(names->text + start, name.text, name.length);
    names->ends[names->count] = start + name.length;
    *slot_of(names, name) = (uint32_t)++names->count;
    return OPRUN_OK;
}

void name_set_clear(name_set *names) {
    free(names->text);
    free(names->ends);
    free(names->slots);
    *names = (name_set){0};
}
