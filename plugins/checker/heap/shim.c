/* Preloaded into the process, this takes the place of the malloc family, so a plugin's own calls
 * are checked with no rebuild, those made inside the C library (strdup, getline) included. */
#include "heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* glibc's own allocator, under the names that it keeps for shims like this one. */
void *libc_memalign(size_t alignment, size_t bytes) __asm__("__libc_memalign");
void libc_free(void *block) __asm__("__libc_free");

enum {
    MALLOC_ALIGNMENT = 16,
};

/* Any other TLS model may call malloc on first use. */
static _Thread_local const heap_owner *owner __attribute__((tls_model("initial-exec")));

static const heap_owner **owner_slot(void) {
    return &owner;
}

EXPORTED heap oprun_checker_heap = {
    .size = sizeof(heap),
    .take = libc_memalign,
    .give = libc_free,
    .owner = owner_slot,
    .lock = PTHREAD_MUTEX_INITIALIZER,
};

static void lock_heap(void) {
    pthread_mutex_lock(&oprun_checker_heap.lock);
}

static void unlock_heap(void) {
    pthread_mutex_unlock(&oprun_checker_heap.lock);
}

/* A child must not inherit a lock that some other thread held. */
__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(lock_heap, unlock_heap, unlock_heap);
}

static void *allocate(size_t alignment, size_t bytes) {
    size_t rounded = MALLOC_ALIGNMENT;
    while (rounded < alignment && rounded <= SIZE_MAX / 2) {
        rounded *= 2;
    }
    void *block = heap_allocate(&oprun_checker_heap, HEAP_MALLOC, rounded, bytes);
    if (!block) {
        errno = ENOMEM;
    }
    return block;
}

/* glibc's headers give these parameters reserved names. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED void *malloc(size_t bytes) {
    return allocate(MALLOC_ALIGNMENT, bytes);
}

EXPORTED void free(void *block) {
    int saved = errno;
    if (block && !heap_release(&oprun_checker_heap, HEAP_MALLOC, block)) {
        libc_free(block);
    }
    errno = saved;
}

EXPORTED void *calloc(size_t count, size_t size) {
    size_t bytes;
    void *block =
        allocate(MALLOC_ALIGNMENT, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

/* The block always moves, so that a stale pointer to it shows. */
EXPORTED void *realloc(void *block, size_t bytes) {
    if (block && bytes == 0) {
        free(block);
        return NULL;
    }
    void *moved = allocate(MALLOC_ALIGNMENT, bytes);
    size_t old_bytes;
    if (moved && block) {
        heap_size_of(&oprun_checker_heap, block, &old_bytes);
        memcpy(moved, block, old_bytes < bytes ? old_bytes : bytes);
        free(block);
    }
    return moved;
}

EXPORTED void *memalign(size_t alignment, size_t bytes) {
    return allocate(alignment, bytes);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t bytes) {
    return allocate(alignment, bytes);
}

EXPORTED int posix_memalign(void **out_block, size_t alignment, size_t bytes) {
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)) != 0) {
        return EINVAL;
    }
    void *block = allocate(alignment, bytes);
    if (block) {
        *out_block = block;
    }
    return block ? 0 : ENOMEM;
}

EXPORTED void *valloc(size_t bytes) {
    return allocate((size_t)getpagesize(), bytes);
}

EXPORTED void *pvalloc(size_t bytes) {
    size_t page = (size_t)getpagesize();
    return allocate(page, bytes > SIZE_MAX - page ? SIZE_MAX : (bytes + page - 1) / page * page);
}

EXPORTED size_t malloc_usable_size(void *block) {
    size_t bytes = 0;
    if (block) {
        heap_size_of(&oprun_checker_heap, block, &bytes);
    }
    return bytes;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
