/* Guard pages. Before its true run, a kernel is rehearsed on copies of its tensors that lie against
 * inaccessible pages, with the inputs read-only, so a stray access stops at its very instruction. A
 * tensor can touch only one such page exactly, so there is a rehearsal for each end. */
#include "finding.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    GUARD_BYTES = 1 << 20, /* never touched, so they cost only addresses */
    WORKSPACE_ALIGNMENT = 64,
};

typedef struct guarded {
    oprun_tensor tensor;
    size_t bytes;
    char *mapping;
    size_t mapped;
    const char *what;
} guarded;

/* A block for each input, each output and the workspace. */
typedef struct rehearsal {
    int32_t count;
    guarded *blocks;
    const oprun_tensor **tensors;
} rehearsal;

static bool place(guarded *block, size_t alignment, bool at_end, const void *contents,
                  bool is_read_only) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t open = (block->bytes + page - 1) / page * page;
    char *mapping = mmap(NULL, open + 2 * (size_t)GUARD_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        return false;
    }
    block->mapping = mapping;
    block->mapped = open + 2 * (size_t)GUARD_BYTES;
    char *first = mapping + GUARD_BYTES;
    block->tensor.data = first + (at_end ? (open - block->bytes) / alignment * alignment : 0);
    if (mprotect(first, open, PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    madvise(first, open, MADV_HUGEPAGE);
    if (contents && block->bytes > 0) {
        memcpy(block->tensor.data, contents, block->bytes);
    }
    return !is_read_only || mprotect(first, open, PROT_READ) == 0;
}

/* A partly updated table is too large to copy for each step; it keeps its fences. */
static bool has_partial_output(const oprun_call *call) {
    for (int32_t i = 0; i < call->node->output_count; i++) {
        if ((call->node->op->outputs[i].flags & OPRUN_PORT_PARTIAL) && call->outputs[i] &&
            oprun_bytes(call->outputs[i]) > LARGEST_COPIED_VARIABLE) {
            return true;
        }
    }
    return false;
}

static bool stage(const oprun_site *site, bool at_end, rehearsal *staged) {
    const oprun_call *call = site->call;
    int32_t input_count = call->node->input_count;
    for (int32_t i = 0; i < staged->count - 1; i++) {
        bool is_input = i < input_count;
        const oprun_tensor *model = is_input ? call->inputs[i] : call->outputs[i - input_count];
        int32_t from = is_input ? site->links[i].from : 0;
        staged->tensors[i] = model;
        if (!model ||
            (from == OPRUN_FROM_VARIABLE && oprun_bytes(model) > LARGEST_COPIED_VARIABLE)) {
            continue;
        }
        guarded *block = &staged->blocks[i];
        *block = (guarded){*model, from == OPRUN_FROM_NOWHERE ? 0 : oprun_bytes(model),
                           .what = is_input ? "this input" : "this output"};
        staged->tensors[i] = &block->tensor;
        if (!place(block, 1, at_end, is_input ? model->data : NULL, is_input)) {
            return false;
        }
    }
    guarded *workspace = &staged->blocks[staged->count - 1];
    *workspace = (guarded){.bytes = site->workspace_bytes, .what = "its workspace"};
    return site->workspace_bytes == 0 || place(workspace, WORKSPACE_ALIGNMENT, at_end, NULL, false);
}

static oprun_status rehearse(checker *self, const oprun_call *call, bool at_end, rehearsal *staged,
                             oprun_error *error) {
    site_record *record = &self->current->sites[call->index];
    oprun_status status = oprun_fail(error, OPRUN_NO_MEMORY, "out of memory for guard pages");
    if (stage(record->site, at_end, staged)) {
        record->rehearsal = staged;
        status = self->current->plan->rehearse(
            call, staged->tensors, staged->tensors + call->node->input_count,
            staged->blocks[staged->count - 1].tensor.data, error);
        record->rehearsal = NULL;
        /* The true run will refuse bad data again, and be named for it. */
        status = status == OPRUN_FAULT ? status : OPRUN_OK;
    }
    for (int32_t i = 0; i < staged->count; i++) {
        if (staged->blocks[i].mapping) {
            munmap(staged->blocks[i].mapping, staged->blocks[i].mapped);
        }
        staged->blocks[i] = (guarded){0};
    }
    return status;
}

oprun_status guard_rehearse(checker *self, const oprun_call *call, oprun_error *error) {
    if (has_partial_output(call)) {
        return OPRUN_OK;
    }
    rehearsal staged = {.count = call->node->input_count + call->node->output_count + 1};
    staged.blocks = calloc((size_t)staged.count, sizeof *staged.blocks);
    staged.tensors = calloc((size_t)staged.count, sizeof *staged.tensors);
    oprun_status status = staged.blocks && staged.tensors
                              ? rehearse(self, call, true, &staged, error)
                              : oprun_fail(error, OPRUN_NO_MEMORY, "out of memory in the checker");
    if (status == OPRUN_OK) {
        status = rehearse(self, call, false, &staged, error);
    }
    free(staged.blocks);
    free(staged.tensors);
    return status;
}

bool guard_explain(const site_record *record, const void *address, const char *access,
                   json_t *finding) {
    for (int32_t i = 0; record->rehearsal && i < record->rehearsal->count; i++) {
        const guarded *block = &record->rehearsal->blocks[i];
        if ((uintptr_t)address - (uintptr_t)block->mapping >= block->mapped) {
            continue;
        }
        ptrdiff_t offset = (const char *)address - (const char *)block->tensor.data;
        if (block->tensor.name) {
            finding_point_at(finding, &block->tensor, -1);
        }
        describe_stray_access(finding, access, block->what, block->bytes, offset);
        if (offset >= 0 && (size_t)offset < block->bytes) {
            finding_say(finding, "kind", "changed_input");
        }
        return true;
    }
    return false;
}
