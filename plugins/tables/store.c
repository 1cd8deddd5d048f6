#include "store.h"

#include "kit/data/shuffle.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

oprun_status reserve(void *array, size_t *capacity, size_t bytes, oprun_error *error) {
    if (bytes <= *capacity) {
        return OPRUN_OK;
    }
    size_t wanted = bytes > 2 * *capacity ? bytes : 2 * *capacity;
    void *items;
    memcpy(&items, array, sizeof items);
    if (!(items = realloc(items, wanted))) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for %zu bytes of data", wanted);
    }
    memcpy(array, &items, sizeof items);
    *capacity = wanted;
    return OPRUN_OK;
}

int64_t last_at_most(const void *numbers, size_t stride, int64_t count, int64_t key) {
    int64_t low = 0;
    while (count > 1) {
        int64_t half = count / 2;
        const int64_t *middle = (const int64_t *)((const char *)numbers + (low + half) * stride);
        low += *middle <= key ? half : 0;
        count -= half;
    }
    return low;
}

store store_empty(size_t limit) {
    return (store){.limit = limit, .spill = -1, .window.index = -1};
}

void store_release(store *rows) {
    if (rows->spill >= 0) {
        close(rows->spill);
    }
    free(rows->blocks);
    free(rows->buffer);
}

static oprun_status refuse_spill(const store *rows, const char *verb, oprun_error *error) {
    return oprun_fail(error, OPRUN_FAILED,
                      "the rows outgrow memory=%g MiB, and %s a temporary file in %s failed: %s; "
                      "raise 'memory', or set TMPDIR to another folder",
                      (double)rows->limit / (1 << 20), verb, rows->folder, strerror(errno));
}

static oprun_status open_spill(store *rows, oprun_error *error) {
    /* /tmp is often held in memory. */
    const char *chosen = getenv("TMPDIR");
    rows->folder = chosen && *chosen ? chosen : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/oprun-rows-XXXXXX", rows->folder);
    if ((rows->spill = mkostemp(path, O_CLOEXEC)) < 0) {
        return refuse_spill(rows, "making", error);
    }
    unlink(path);
    return OPRUN_OK;
}

static oprun_status flush(store *rows, oprun_error *error) {
    if (rows->spill < 0) {
        OPRUN_TRY(open_spill(rows, error));
    }
    for (size_t done = 0; done < rows->filled;) {
        ssize_t count = write(rows->spill, rows->buffer + done, rows->filled - done);
        if (count < 0 && errno != EINTR) {
            return refuse_spill(rows, "writing", error);
        }
        done += count > 0 ? (size_t)count : 0;
    }
    rows->filled = 0;
    return OPRUN_OK;
}

static oprun_status fetch(const store *rows, int64_t first, int64_t count, char *out_records,
                          oprun_error *error) {
    size_t bytes = (size_t)count * rows->record_bytes;
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(rows->spill, out_records + done, bytes - done,
                            (off_t)((size_t)first * rows->record_bytes + done));
        if (got == 0 || (got < 0 && errno != EINTR)) {
            errno = got == 0 ? EIO : errno;
            return refuse_spill(rows, "reading", error);
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return OPRUN_OK;
}

static oprun_status mark_block(store *rows, oprun_error *error) {
    OPRUN_TRY(reserve(&rows->blocks, &rows->blocks_capacity,
                      (size_t)(rows->block_count + 1) * sizeof *rows->blocks, error));
    rows->blocks[rows->block_count] = rows->total;
    return OPRUN_OK;
}

static size_t open_block_bytes(const store *rows) {
    int64_t first = rows->blocks[rows->block_count - 1].record;
    return (size_t)(rows->total.record - first) * rows->record_bytes;
}

oprun_status store_append(store *rows, const void *records, int64_t count, int64_t samples,
                          oprun_error *error) {
    size_t bytes = (size_t)count * rows->record_bytes;
    size_t block_bytes = rows->limit / WINDOW_BLOCKS;
    if (rows->block_count == 0 || open_block_bytes(rows) + bytes > block_bytes) {
        OPRUN_TRY(mark_block(rows, error));
        rows->block_count++;
    }
    if (rows->filled + bytes > (rows->spill < 0 ? rows->limit : block_bytes)) {
        OPRUN_TRY(flush(rows, error));
    }
    OPRUN_TRY(reserve(&rows->buffer, &rows->capacity, rows->filled + bytes, error));
    memcpy(rows->buffer + rows->filled, records, bytes);
    rows->filled += bytes;
    rows->total.record += count;
    rows->total.sample += samples;
    size_t grown = open_block_bytes(rows);
    rows->slot_bytes = grown > rows->slot_bytes ? grown : rows->slot_bytes;
    return OPRUN_OK;
}

oprun_status store_finish(store *rows, oprun_error *error) {
    if (rows->spill < 0) {
        rows->block_count = rows->block_count > 0;
        return mark_block(rows, error);
    }
    OPRUN_TRY(mark_block(rows, error));
    OPRUN_TRY(flush(rows, error));
    size_t slots = rows->limit / rows->slot_bytes;
    slots = slots < 1 ? 1 : slots > WINDOW_BLOCKS ? WINDOW_BLOCKS : slots;
    rows->window_count = (rows->block_count - 1) / (int64_t)slots + 1;
    free(rows->buffer);
    rows->buffer = NULL;
    rows->capacity = 0;
    return reserve(&rows->buffer, &rows->capacity, slots * rows->slot_bytes, error);
}

oprun_status store_peek(const store *rows, int64_t record, void *out_record, oprun_error *error) {
    if (rows->spill >= 0) {
        return fetch(rows, record, 1, out_record, error);
    }
    memcpy(out_record, rows->buffer + (size_t)record * rows->record_bytes, rows->record_bytes);
    return OPRUN_OK;
}

/* Windows are equally large, so that the last is no worse a mix than the others. */
static void advance(const store *rows, store_window *window) {
    window->index++;
    int64_t first = window->index * rows->block_count / rows->window_count;
    window->count = (int32_t)((window->index + 1) * rows->block_count / rows->window_count - first);
    window->first = window->end;
    for (int32_t slot = 0; slot < window->count; slot++) {
        int64_t block = kit_shuffle(window->seed, window->epoch, rows->block_count, first + slot);
        window->blocks[slot] = block;
        window->starts[slot] = window->end - window->first;
        window->end += rows->blocks[block + 1].sample - rows->blocks[block].sample;
    }
}

/* Lets the disk work on the next window while this one is trained on. */
static void announce_next(const store *rows) {
    store_window next = rows->window;
    if (!next.is_shuffled || next.index + 1 == rows->window_count) {
        return;
    }
    advance(rows, &next);
    for (int32_t slot = 0; slot < next.count; slot++) {
        off_t start = (off_t)((size_t)rows->blocks[next.blocks[slot]].record * rows->record_bytes);
        posix_fadvise(rows->spill, start, (off_t)rows->slot_bytes, POSIX_FADV_WILLNEED);
    }
}

static oprun_status move_window(store *rows, const oprun_batch *batch, int64_t position,
                                oprun_error *error) {
    store_window *window = &rows->window;
    bool is_same_order = window->index >= 0 && window->is_shuffled == (batch->shuffle != 0) &&
                         window->seed == batch->seed && window->epoch == batch->epoch;
    if (is_same_order && position >= window->first && position < window->end) {
        return OPRUN_OK;
    }
    if (!is_same_order || position < window->first) {
        *window = (store_window){batch->seed, batch->epoch, batch->shuffle != 0, .index = -1};
    }
    if (window->is_shuffled) {
        while (position >= window->end) {
            advance(rows, window);
        }
    } else {
        window->count = 1;
        window->index = window->blocks[0] =
            last_at_most(&rows->blocks->sample, sizeof *rows->blocks, rows->block_count, position);
        window->first = rows->blocks[window->index].sample;
        window->end = rows->blocks[window->index + 1].sample;
    }
    oprun_status status = OPRUN_OK;
    for (int32_t slot = 0; slot < window->count && status == OPRUN_OK; slot++) {
        const store_block *block = &rows->blocks[window->blocks[slot]];
        status = fetch(rows, block->record, block[1].record - block->record,
                       rows->buffer + (size_t)slot * rows->slot_bytes, error);
    }
    announce_next(rows);
    window->index = status == OPRUN_OK ? window->index : -1;
    return status;
}

oprun_status store_find(store *rows, const oprun_batch *batch, int64_t position,
                        store_place *out_place, oprun_error *error) {
    if (rows->spill < 0) {
        if (batch->shuffle) {
            position = kit_shuffle(batch->seed, batch->epoch, rows->total.sample, position);
        }
        *out_place = (store_place){position, rows->blocks, rows->buffer, rows->total.record};
        return OPRUN_OK;
    }
    OPRUN_TRY(move_window(rows, batch, position, error));
    const store_window *window = &rows->window;
    position -= window->first;
    if (batch->shuffle) {
        uint64_t seed = batch->seed ^ (uint64_t)(window->index + 1) << 32;
        position = kit_shuffle(seed, batch->epoch, window->end - window->first, position);
    }
    int64_t slot = last_at_most(window->starts, sizeof *window->starts, window->count, position);
    const store_block *block = &rows->blocks[window->blocks[slot]];
    *out_place = (store_place){block->sample + position - window->starts[slot], block,
                               rows->buffer + (size_t)slot * rows->slot_bytes,
                               block[1].record - block->record};
    return OPRUN_OK;
}
