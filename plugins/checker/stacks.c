/* Stacks as function, file and line, from the process's own debugging information. */
#include "finding.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static const char *leaf(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* Unlike libdw's standard search, this never asks a debuginfod server. */
static int find_no_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word crc, char **out_path) {
    (void)module;
    (void)data;
    (void)name;
    (void)base;
    (void)file;
    (void)link;
    (void)crc;
    (void)out_path;
    return -1;
}

/* The innermost function at `address`, which the line belongs to even if it was inlined. */
static const char *function_at(Dwfl_Module *module, Dwarf_Addr address) {
    Dwarf_Addr bias;
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, &bias);
    Dwarf_Die *scopes = NULL;
    int count = unit ? dwarf_getscopes(unit, address - bias, &scopes) : 0;
    const char *name = NULL;
    for (int i = 0; i < count && !name; i++) {
        int tag = dwarf_tag(&scopes[i]);
        name = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine
                   ? dwarf_diename(&scopes[i])
                   : NULL;
    }
    free(scopes);
    return name ? name : dwfl_module_addrname(module, address);
}

static json_t *describe_frame(Dwfl *process, Dwarf_Addr address, const Dl_info *object) {
    Dwfl_Module *module = process ? dwfl_addrmodule(process, address) : NULL;
    const char *function = module ? function_at(module, address) : object->dli_sname;
    Dwfl_Line *line = module ? dwfl_module_getsrc(module, address) : NULL;
    int number = 0;
    const char *file = line ? dwfl_lineinfo(line, NULL, &number, NULL, NULL, NULL) : NULL;
    if (file) {
        return json_sprintf("%s (%s:%d)", function ? function : "?", leaf(file), number);
    }
    return json_sprintf("%s (%s+0x%llx)", function ? function : "?", leaf(object->dli_fname),
                        (unsigned long long)(address - (uintptr_t)object->dli_fbase));
}

bool is_checker_code(const void *address) {
    static const char marker = 0;
    const void *shim = dlsym(RTLD_DEFAULT, HEAP_SHIM_SYMBOL);
    Dl_info object;
    Dl_info own;
    return dladdr(address, &object) &&
           ((dladdr(&marker, &own) && own.dli_fbase == object.dli_fbase) ||
            (shim && dladdr(shim, &own) && own.dli_fbase == object.dli_fbase));
}

static bool is_the_program(const Dl_info *object) {
    Dl_info program;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives this address as a number */
    return dladdr((void *)getauxval(AT_PHDR), &program) && program.dli_fbase == object->dli_fbase;
}

enum {
    SHOWN_FRAMES = 8,
};

void finding_add_stack(json_t *finding, const char *key, const heap_stack *stack) {
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = find_no_debuginfo};
    if (stack->depth <= 0) {
        return;
    }
    Dwfl *process = dwfl_begin(&callbacks);
    if (process) {
        dwfl_linux_proc_report(process, getpid());
        dwfl_report_end(process, NULL, NULL);
    }
    json_t *frames = json_array();
    for (int i = 0; i < stack->depth && json_array_size(frames) < SHOWN_FRAMES; i++) {
        /* A return address may already belong to the next line. */
        const char *call = (const char *)stack->frames[i] - 1;
        Dl_info object;
        if (!dladdr(call, &object) || is_checker_code(call)) {
            continue;
        }
        if (!is_the_program(&object)) {
            json_array_append_new(frames, describe_frame(process, (uintptr_t)call, &object));
        } else if (json_array_size(frames) > 0) {
            break; /* how the host came to call the plugin says nothing of the fault */
        }
    }
    dwfl_end(process);
    if (json_array_size(frames) == 0) {
        json_decref(frames);
        return;
    }
    if (!json_object_get(finding, "stacks")) {
        json_object_set_new(finding, "stacks", json_object());
    }
    json_object_set_new(json_object_get(finding, "stacks"), key, frames);
}
