#include "planted.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

/* Hides where a pointer came from, so that no compiler deletes or refuses a fault. */
__attribute__((noinline)) static char *hide(void *pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

static void poke(void *block, ptrdiff_t offset) {
    *(volatile char *)(hide(block) + offset) = 1;
}

static void peek(void *block, ptrdiff_t offset) {
    (void)*(volatile char *)(hide(block) + offset);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): these are the faults */

static char *freed(void *block) {
    char *stale = hide(block);
    free(hide(block));
    return stale;
}

static char *new_block(void) {
    return hide(malloc(PLANTED_BYTES));
}

static char *host_block(const scene *here) {
    return here->host->allocate(here->host, PLANTED_BYTES);
}

static char *released(const scene *here, char *block) {
    here->host->release(here->host, block);
    return block;
}

static char *poked(char *block, ptrdiff_t offset) {
    poke(block, offset);
    return block;
}

static char *added_to(char *block, ptrdiff_t offset) {
    *(volatile float *)(void *)(hide(block) + offset) += 0.001f;
    return block;
}

static void overrun_among_many(void) {
    char *buried = NULL;
    for (int i = 0; i < 12000; i++) {
        char *block = new_block();
        buried = i == 5000 ? block : buried;
    }
    poke(buried, PLANTED_BYTES);
}

static void free_after_reuse(void) {
    char *stale = freed(new_block());
    char *others[1000];
    for (int i = 0; i < 1000; i++) {
        freed(new_block());
        others[i] = new_block();
    }
    freed(stale);
    for (int i = 0; i < 1000; i++) {
        freed(others[i]);
    }
}

static void free_after_realloc(void) {
    char *block = new_block();
    char *stale = hide(block);
    char *grown = realloc(block, 1 << 16);
    freed(stale);
    freed(grown);
}

/* Slow enough that idle lanes take part of the work. */
static void free_twice_on_a_worker(void *context, int64_t index, void *scratch) {
    (void)context;
    (void)scratch;
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    if (index % 2 == 1) {
        freed(freed(new_block()));
    }
}

static void overrun_scratch(void *context, int64_t index, void *scratch) {
    (void)context;
    poke(scratch, index == 2 ? PLANTED_BYTES : 0);
}

static void crash_on_a_worker(void *context, int64_t index, void *scratch) {
    (void)scratch;
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    if (index == 1) {
        poke(context, 0);
    }
}

__attribute__((noinline)) static int recurse(int depth) {
    char frame[1024] = {0};
    return depth < 0 ? 0 : recurse(depth + 1) + *hide(frame);
}

/* Every way to use the heap rightly, each with what it promises. */
static void behave(const scene *here) {
    void *aligned = NULL;
    char *zeros = hide(calloc(3, 100));
    char *text = hide(strdup("text"));
    char *page = hide(aligned_alloc(4096, 4096));
    char *line = hide(memalign(256, 10));
    bool kept = posix_memalign(&aligned, 128, 5) == 0 && (uintptr_t)hide(aligned) % 128 == 0 &&
                (uintptr_t)page % 4096 == 0 && (uintptr_t)line % 256 == 0 && zeros[299] == 0 &&
                (uintptr_t)text % 8 == 0 && !hide(calloc((size_t)hide(NULL) - 1, 2));
    text = hide(realloc(text, 100000));
    text = hide(reallocarray(text, 5, 1));
    if (!kept || strcmp(text, "text") != 0) {
        abort();
    }
    memset(line, 1, malloc_usable_size(line));
    void *blocks[] = {aligned, zeros, text, page, line, NULL, realloc(hide(NULL), 1)};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        freed(blocks[i]);
    }
    released(here, poked(host_block(here), PLANTED_BYTES - 1));
    released(here, NULL);
}

#define FAULT(name, ...)                                                                           \
    if (strcmp(fault, name) == 0) {                                                                \
        __VA_ARGS__;                                                                               \
    }

static void misuse_heap(const char *fault, const scene *here) {
    char on_the_stack[PLANTED_BYTES] = "";
    FAULT("behave", behave(here))
    FAULT("double_free", freed(freed(new_block())))
    FAULT("double_free_large", freed(freed(hide(malloc(4 << 20)))))
    FAULT("double_free_reused", free_after_reuse())
    FAULT("double_free_strdup", freed(freed(strdup(hide("abc")))))
    FAULT("double_free_realloc", free_after_realloc())
    FAULT("double_release", released(here, released(here, host_block(here))))
    FAULT("realloc_freed", hide(realloc(freed(new_block()), 100)))
    FAULT("free_inside", freed(new_block() + 16))
    FAULT("free_stack", freed(hide(on_the_stack)))
    FAULT("free_hosts", freed(host_block(here)))
    FAULT("release_mallocs", released(here, new_block()))
    FAULT("heap_overrun", freed(poked(new_block(), PLANTED_BYTES)))
    FAULT("heap_underrun", freed(poked(new_block(), -1)))
    FAULT("string_overrun", freed(poked(strdup(hide("abc")), 4)))
    FAULT("aligned_overrun", freed(poked(aligned_alloc(64, 64), 64)))
    FAULT("host_overrun", released(here, poked(host_block(here), PLANTED_BYTES)))
    FAULT("lasting_overrun", poke(here->lasting, PLANTED_BYTES))
    FAULT("add_beyond_heap", freed(added_to(new_block(), PLANTED_BYTES)))
    FAULT("add_to_freed", added_to(freed(new_block()), 8))
    FAULT("buried_overrun", overrun_among_many())
    FAULT("write_freed", poke(freed(new_block()), 8))
    FAULT("write_released", poke(released(here, host_block(here)), 8))
    FAULT("read_freed", peek(freed(new_block()), 8))
    FAULT("heap_overread", peek(malloc(64), 64))
    FAULT("leak", new_block())
    FAULT("host_leak", host_block(here))
    FAULT("segfault", poke(NULL, 0))
    FAULT("abort", abort())
    FAULT("bus_error", raise(SIGBUS))
    FAULT("stack_overflow", recurse(0))
}

static void misuse_output(const char *fault, const oprun_tensor *output, int64_t at) {
    ptrdiff_t bytes = (ptrdiff_t)oprun_bytes(output);
    FAULT("nan", oprun_store(output, at, NAN))
    FAULT("inf", oprun_store(output, at, INFINITY))
    FAULT("negative_inf", oprun_store(output, at, -INFINITY))
    FAULT("huge", oprun_store(output, at, 1e30))
    FAULT("overrun", poke(output->data, bytes + at))
    FAULT("underrun", poke(output->data, -1 - at))
    FAULT("add_beyond", added_to(output->data, bytes))
    FAULT("free_output", freed(hide(output->data)))
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

static void misuse_call(const char *fault, const scene *here) {
    const oprun_call *call = here->call;
    const oprun_tensor *input = here->input;
    FAULT("change_input", oprun_store(input, here->at, oprun_load(input, here->at) + 1))
    FAULT("overrun_input", poke(input->data, (ptrdiff_t)oprun_bytes(input)))
    FAULT("overread", peek(input->data, (ptrdiff_t)oprun_bytes(input)))
    FAULT("workspace_overrun", poke(call->workspace, PLANTED_BYTES))
    FAULT("workspace_underrun", poke(call->workspace, -1))
    FAULT("scratch_overrun", call->parallel_for(call, 4, overrun_scratch, NULL))
    FAULT("double_free_worker", call->parallel_for(call, 8, free_twice_on_a_worker, NULL))
    FAULT("segfault_worker", call->parallel_for(call, 8, crash_on_a_worker, NULL))
}

void planted_commit(const char *fault, const scene *here) {
    misuse_heap(fault, here);
    if (here->output) {
        misuse_output(fault, here->output, here->at);
    }
    if (here->call) {
        misuse_call(fault, here);
    }
}
