#include "tools/verify/globals.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The segments hold AddressSanitizer's red zones, and a faulty kernel may be writing to them. The
 * accesses are volatile so that they do not become calls of memcpy(), which it intercepts. */
#define UNWATCHED __attribute__((no_sanitize("address", "thread"), noinline))

enum {
    MOST_SEGMENTS = 4,
};

typedef struct segment {
    const volatile uint64_t *words;
    uint64_t *copy;
    size_t count;
} segment;

struct globals {
    const char *landmark; /* some address in the library */
    uintptr_t base;
    const char *path;
    segment segments[MOST_SEGMENTS];
    int count;
};

static int find_segments(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    globals *self = context;
    uintptr_t landmark = (uintptr_t)self->landmark;
    bool is_plugin = false;
    self->count = 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + header->p_vaddr;
        is_plugin |= header->p_type == PT_LOAD && landmark - start < header->p_memsz;
        if (header->p_type == PT_LOAD && (header->p_flags & PF_W) && self->count < MOST_SEGMENTS) {
            /* Rounding out to whole words stays within the segment's pages. */
            const char *first = self->landmark + (ptrdiff_t)(start - start % 8 - landmark);
            self->segments[self->count++] =
                (segment){.words = (const volatile void *)first,
                          .count = (start % 8 + header->p_memsz + 7) / 8};
        }
    }
    self->base = library->dlpi_addr;
    self->path = library->dlpi_name;
    self->count = is_plugin ? self->count : 0;
    return is_plugin;
}

typedef struct symbol_search {
    uintptr_t offset;
    char name[128]; /* of the variable at the offset; "" in a stripped library */
    bool counts_coverage;
} symbol_search;

static bool lies_within(uint64_t offset, uint64_t bytes, size_t file_bytes) {
    return offset <= file_bytes && bytes <= file_bytes - offset;
}

/* The loader does not read the section headers, so it has not vouched for them. */
static void search_image(const char *image, size_t bytes, symbol_search *search) {
    const ElfW(Ehdr) *file = (const void *)image;
    if (!lies_within(file->e_shoff, file->e_shnum * sizeof(ElfW(Shdr)), bytes)) {
        return;
    }
    const ElfW(Shdr) *sections = (const void *)(image + file->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + file->e_shnum; table++) {
        const ElfW(Shdr) *names = &sections[table->sh_link % file->e_shnum];
        if (table->sh_type != SHT_SYMTAB || !lies_within(table->sh_offset, table->sh_size, bytes) ||
            !lies_within(names->sh_offset, names->sh_size, bytes) || names->sh_size == 0 ||
            image[names->sh_offset + names->sh_size - 1] != '\0') {
            continue;
        }
        const ElfW(Sym) *symbols = (const void *)(image + table->sh_offset);
        for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
            const char *name = image + names->sh_offset + symbols[i].st_name % names->sh_size;
            search->counts_coverage |= strstr(name, "__gcov") || strstr(name, "__llvm_profile") ||
                                       strstr(name, "__llvm_gcov");
            if (ELF64_ST_TYPE(symbols[i].st_info) == STT_OBJECT &&
                search->offset - symbols[i].st_value < symbols[i].st_size) {
                /* GCC calls a function's static `calls.0`. */
                snprintf(search->name, sizeof search->name, "%.*s", (int)strcspn(name, "."), name);
            }
        }
    }
}

/* dladdr() knows only exported symbols, and a plugin's variables are not. */
static symbol_search search_symbols(const char *path, uintptr_t offset) {
    symbol_search search = {.offset = offset};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return search;
    }
    struct stat about;
    size_t bytes = fstat(file, &about) == 0 ? (size_t)about.st_size : 0;
    void *image = bytes < sizeof(ElfW(Ehdr)) ? MAP_FAILED
                                             : mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image != MAP_FAILED) {
        search_image(image, bytes, &search);
        munmap(image, bytes);
    }
    return search;
}

UNWATCHED static void copy_words(const segment *part) {
    for (size_t i = 0; i < part->count; i++) {
        part->copy[i] = part->words[i];
    }
}

const globals *globals_copy(pool *owner, const loaded_plugin *plugin) {
    globals *self = POOL_NEW(owner, globals, 1);
    if (!self) {
        return NULL;
    }
    self->landmark = plugin->about.name;
    /* A build for coverage counts every branch in its globals. */
    if (!dl_iterate_phdr(find_segments, self) || search_symbols(self->path, 0).counts_coverage) {
        self->count = 0;
    }
    for (segment *part = self->segments; part < self->segments + self->count; part++) {
        part->copy = POOL_NEW(owner, uint64_t, part->count);
        if (!part->copy) {
            return NULL;
        }
        copy_words(part);
    }
    return self;
}

/* The address of the first byte that differs, or 0. Every supported CPU is little-endian. */
UNWATCHED static uintptr_t first_change(const segment *part) {
    for (size_t i = 0; i < part->count; i++) {
        uint64_t difference = part->words[i] ^ part->copy[i];
        if (difference != 0) {
            return (uintptr_t)&part->words[i] + (uintptr_t)__builtin_ctzll(difference) / 8;
        }
    }
    return 0;
}

oprun_status globals_check(const globals *self, oprun_error *error) {
    uintptr_t address = 0;
    for (int i = 0; i < self->count && !address; i++) {
        address = first_change(&self->segments[i]);
    }
    if (!address) {
        return OPRUN_OK;
    }
    symbol_search found = search_symbols(self->path, address - self->base);
    if (!*found.name) {
        snprintf(found.name, sizeof found.name, "at offset %#zx", (size_t)found.offset);
    }
    return oprun_fail(error, OPRUN_FAULT,
                      "the plugin's static or global variable %s changed, and calls that run at "
                      "once share it. Use the workspace or scratch, or build a table in init",
                      found.name);
}
