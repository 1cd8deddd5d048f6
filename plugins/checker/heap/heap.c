#include "heap.h"

#include "table.h"

#include <execinfo.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    REDZONE_BYTES = 64,
    /* As floats these are tiny, so that a stray `+=` changes them. */
    REDZONE_FILL = 0x86,
    POISON_FILL = 0x87,
    /* A reader may hold millions of blocks, so a check looks at the newest of each list, and at a
     * share of the others that moves on each step. */
    NEWEST_BLOCKS = 256,
    BLOCKS_IN_TURN = 4096,
    RECENT_TICKS = 2,
    /* Guarded blocks take two mappings each, and Linux allows a process 65530. */
    QUARANTINE_BLOCKS = 16384,
    QUARANTINE_BYTES = 64 << 20,
};

/* Stands for the host, when it frees what a plugin allocated. */
static const heap_owner the_host = {"oprun", "oprun", "oprun", "", "", "setup", 0};

void heap_capture(heap_stack *out_stack) {
    out_stack->depth = backtrace(out_stack->frames, HEAP_STACK_DEPTH);
}

static void list_append(heap_list *blocks, heap_block *block) {
    block->previous = blocks->last;
    block->next = NULL;
    *(blocks->last ? &blocks->last->next : &blocks->first) = block;
    blocks->last = block;
    blocks->count++;
    blocks->bytes += block->bytes;
}

static void list_unlink(heap_list *blocks, heap_block *block) {
    *(block == blocks->first ? &blocks->first : &block->previous->next) = block->next;
    *(block == blocks->last ? &blocks->last : &block->next->previous) = block->previous;
    blocks->count--;
    blocks->bytes -= block->bytes;
}

static size_t round_up(size_t bytes, size_t step) {
    return (bytes + step - 1) & ~(step - 1);
}

/* The block ends as close to an inaccessible page as its alignment lets it. */
static bool place_guarded(heap_block *block, size_t alignment) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t open = round_up(round_up(block->bytes, alignment) + REDZONE_BYTES, page);
    char *base = alignment > page ? MAP_FAILED
                                  : mmap(NULL, open + page, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) {
        return false;
    }
    if (mprotect(base + open, page, PROT_NONE) != 0) {
        munmap(base, open + page);
        return false;
    }
    block->base = base;
    block->end = base + open;
    block->address = block->end - round_up(block->bytes, alignment);
    block->mapped = open + page;
    return true;
}

static bool place_plain(heap *self, heap_block *block, size_t alignment) {
    size_t before = round_up(REDZONE_BYTES, alignment);
    block->base = self->take(alignment, before + block->bytes + REDZONE_BYTES);
    if (block->base) {
        block->address = block->base + before;
        block->end = block->address + block->bytes + REDZONE_BYTES;
    }
    return block->base != NULL;
}

static void destroy_block(heap *self, heap_block *block) {
    if (block->mapped) {
        munmap(block->base, block->mapped);
    } else {
        self->give(block->base);
    }
    self->give(block);
}

static heap_block *new_block(heap *self, heap_family family, size_t alignment, size_t bytes) {
    heap_block *block = self->take(sizeof(void *), sizeof *block);
    if (!block) {
        return NULL;
    }
    *block = (heap_block){.bytes = bytes, .family = family};
    if (!(self->guards && place_guarded(block, alignment)) &&
        !place_plain(self, block, alignment)) {
        self->give(block);
        return NULL;
    }
    memset(block->base, REDZONE_FILL, (size_t)(block->address - block->base));
    memset(block->address + bytes, REDZONE_FILL, (size_t)(block->end - block->address) - bytes);
    heap_capture(&block->allocated);
    return block;
}

/* What the heap's own work allocates, such as the unwinder's tables, is nobody's. */
static const heap_owner *suspend_owner(heap *self) {
    const heap_owner *owner = *self->owner();
    *self->owner() = NULL;
    return owner;
}

void *heap_allocate(heap *self, heap_family family, size_t alignment, size_t bytes) {
    if (bytes > PTRDIFF_MAX / 2 || alignment > PTRDIFF_MAX / 4 ||
        (family == HEAP_MALLOC && *self->owner() && self->refuses &&
         self->refuses(self->refuser))) {
        return NULL;
    }
    const heap_owner *owner = suspend_owner(self);
    heap_block *block = NULL;
    void *address;
    if (owner || family == HEAP_HOST) {
        block = new_block(self, family, alignment, bytes);
        address = block ? block->address : NULL;
    } else {
        address = self->take(alignment, bytes);
    }
    pthread_mutex_lock(&self->lock);
    bool is_listed = address && table_add(self, (heap_slot){address, bytes, block});
    if (is_listed && block) {
        block->owner = owner ? owner : &the_host;
        list_append(&self->live, block);
    }
    pthread_mutex_unlock(&self->lock);
    if (!is_listed && block) {
        destroy_block(self, block);
    } else if (!is_listed) {
        self->give(address);
    }
    *self->owner() = owner;
    return is_listed ? address : NULL;
}

/* The first byte of [first, end) that is not `fill`, or NULL. */
static const char *first_changed(const char *first, const char *end, int fill) {
    if (first == end ||
        (*first == (char)fill && memcmp(first, first + 1, (size_t)(end - first) - 1) == 0)) {
        return NULL;
    }
    while (*first == (char)fill) {
        first++;
    }
    return first;
}

/* Records the block's damage in `out_fault`, unless that holds a fault already. */
static void inspect(heap_block *block, const heap_owner *culprit, heap_fault *out_fault) {
    if (out_fault->kind || block->is_reported || (block->freed_by && block->mapped)) {
        return;
    }
    const char *after = block->address + block->bytes;
    const char *kind = "overrun";
    const char *at = first_changed(after, block->end, REDZONE_FILL);
    if (!at) {
        kind = "underrun";
        at = first_changed(block->base, block->address, REDZONE_FILL);
    }
    if (!at && block->freed_by) {
        kind = "use_after_free";
        at = first_changed(block->address, after, POISON_FILL);
    }
    if (at) {
        block->is_reported = true;
        culprit = culprit ? culprit : block->freed_by ? block->freed_by : block->owner;
        *out_fault = (heap_fault){kind, culprit, at, *block, {0}};
    }
}

static void evict_oldest(heap *self) {
    heap_block *oldest = self->quarantine.first;
    list_unlink(&self->quarantine, oldest);
    table_remove(self, table_probe(self, oldest->address));
    destroy_block(self, oldest);
}

static void quarantine(heap *self, heap_block *block, heap_fault *out_fault) {
    self->turn = self->turn == block ? block->next : self->turn;
    list_unlink(&self->live, block);
    if (block->mapped) {
        madvise(block->base, block->mapped, MADV_DONTNEED);
        mprotect(block->base, block->mapped, PROT_NONE);
    } else {
        memset(block->address, POISON_FILL, block->bytes);
    }
    block->freed_at = self->tick;
    list_append(&self->quarantine, block);
    heap_list *waiting = &self->quarantine;
    while (waiting->first != block &&
           (waiting->count > QUARANTINE_BLOCKS || waiting->bytes > QUARANTINE_BYTES)) {
        inspect(waiting->first, NULL, out_fault);
        evict_oldest(self);
    }
}

/* The watched block that `address` lies in or beside. */
static heap_block *block_around(const heap *self, const void *address) {
    const heap_list *lists[] = {&self->live, &self->quarantine};
    for (int i = 0; i < 2; i++) {
        for (heap_block *block = lists[i]->first; block; block = block->next) {
            size_t extent = block->mapped ? block->mapped : (size_t)(block->end - block->base);
            if ((uintptr_t)address - (uintptr_t)block->base < extent) {
                return block;
            }
        }
    }
    return NULL;
}

/* `fault` comes with the culprit, address and stack of this call. A bad free does nothing. */
static void release_locked(heap *self, heap_family family, heap_slot *slot, heap_fault *fault) {
    heap_block *block = slot ? slot->block : block_around(self, fault->address);
    if (block) {
        fault->block = *block;
    }
    if (!slot) {
        fault->kind = "invalid_free";
    } else if (block && block->freed_by) {
        fault->kind = "double_free";
    } else if ((block ? block->family : HEAP_MALLOC) != family) {
        fault->kind = "mismatched_free";
    } else if (!block) {
        table_remove(self, slot);
        self->give((void *)fault->address);
    } else {
        const heap_owner *culprit = fault->culprit;
        block->freed = fault->here;
        inspect(block, culprit, fault);
        block->freed_by = culprit;
        quarantine(self, block, fault);
    }
}

bool heap_release(heap *self, heap_family family, void *address) {
    const heap_owner *owner = suspend_owner(self);
    heap_fault fault = {.culprit = owner ? owner : &the_host, .address = address};
    if (owner) {
        heap_capture(&fault.here);
    }
    pthread_mutex_lock(&self->lock);
    heap_slot *slot = table_find(self, address);
    bool is_ours = slot || owner;
    if (is_ours) {
        release_locked(self, family, slot, &fault);
    }
    pthread_mutex_unlock(&self->lock);
    if (fault.kind && self->on_fault) {
        self->on_fault(self->context, &fault);
    }
    *self->owner() = owner;
    return is_ours;
}

bool heap_size_of(heap *self, const void *address, size_t *out_bytes) {
    pthread_mutex_lock(&self->lock);
    const heap_slot *slot = table_find(self, address);
    bool is_live = slot && !(slot->block && slot->block->freed_by);
    *out_bytes = is_live ? slot->bytes : 0;
    pthread_mutex_unlock(&self->lock);
    return is_live;
}

/* A block whose own node is running is left to that node, so that the blame falls rightly. */
static bool concerns(const heap_block *block, const heap_owner *owner) {
    const heap_owner *last = block->freed_by ? block->freed_by : block->owner;
    if (last != owner && atomic_load(&last->running) > 0) {
        return false;
    }
    return !owner || last == owner || strcmp(last->plugin, owner->plugin) == 0;
}

static void check_newest(const heap *self, const heap_list *blocks, const heap_owner *owner,
                         bool thorough, heap_fault *out_fault) {
    size_t most = thorough ? SIZE_MAX : owner ? NEWEST_BLOCKS : BLOCKS_IN_TURN;
    heap_block *block = blocks->last;
    for (size_t i = 0; i < blocks->count && i < most; i++, block = block->previous) {
        if (!thorough && block->freed_by && self->tick - block->freed_at > RECENT_TICKS) {
            break;
        }
        if (concerns(block, owner)) {
            inspect(block, owner, out_fault);
        }
    }
}

static void check(heap *self, const heap_owner *owner, bool thorough) {
    heap_fault fault;
    fault.kind = NULL;
    pthread_mutex_lock(&self->lock);
    check_newest(self, &self->live, owner, thorough, &fault);
    check_newest(self, &self->quarantine, owner, thorough, &fault);
    for (int i = 0; !owner && self->live.count > BLOCKS_IN_TURN && i < BLOCKS_IN_TURN; i++) {
        heap_block *block = self->turn ? self->turn : self->live.first;
        self->turn = block->next;
        if (concerns(block, NULL)) {
            inspect(block, NULL, &fault);
        }
    }
    pthread_mutex_unlock(&self->lock);
    if (fault.kind) {
        self->on_fault(self->context, &fault);
    }
}

void heap_check_after(heap *self, const heap_owner *owner) {
    check(self, owner, false);
}

void heap_check_all(heap *self, bool thorough) {
    check(self, NULL, thorough);
}

void heap_tick(heap *self) {
    pthread_mutex_lock(&self->lock);
    self->tick++;
    pthread_mutex_unlock(&self->lock);
}

void heap_stop(heap *self) {
    pthread_mutex_lock(&self->lock);
    self->on_fault = NULL;
    while (self->quarantine.first) {
        evict_oldest(self);
    }
    for (heap_block *block = self->live.first; block; block = block->next) {
        block->owner = &the_host;
    }
    if (self->used == 0) {
        self->give(self->slots);
        self->slots = NULL;
    }
    pthread_mutex_unlock(&self->lock);
}

bool heap_explain(heap *self, const void *address, heap_fault *out_fault) {
    /* The signal may have come while this thread held the lock. */
    int busy = pthread_mutex_trylock(&self->lock);
    for (int waited = 0; busy && waited < 1000; waited++) {
        usleep(1000);
        busy = pthread_mutex_trylock(&self->lock);
    }
    if (busy) {
        return false;
    }
    const heap_block *block = block_around(self, address);
    if (block) {
        out_fault->kind = block->freed_by ? "use_after_free" : "overrun";
        out_fault->address = address;
        out_fault->block = *block;
    }
    pthread_mutex_unlock(&self->lock);
    return block != NULL;
}
