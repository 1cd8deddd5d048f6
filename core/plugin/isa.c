#include "core/plugin/isa.h"

#include "core/base/error.h"

#include <string.h>

static int available_count(void) {
#if defined(NO_ISA_DISPATCH)
    return 1;
#elif defined(__x86_64__)
    /* These also ask whether the operating system saves the wide registers. Every CPU with AVX2
     * has F16C. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
        return 1;
    }
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq")) {
        return 2;
    }
    return 3;
#elif defined(__aarch64__)
    return 2; /* Linux on 64-bit Arm requires NEON */
#else
    return 1;
#endif
}

const char *isa_available(int index) {
#if defined(__aarch64__)
    static const char *const known[] = {"portable", "neon"};
#else
    static const char *const known[] = {"portable", "avx2", "avx512"};
#endif
    return index >= 0 && index < available_count() ? known[index] : NULL;
}

oprun_status isa_choose(const char *wanted, const char **out_isa, oprun_error *error) {
    for (int i = available_count() - 1; i >= 0; i--) {
        if (!wanted || !*wanted || strcmp(wanted, isa_available(i)) == 0) {
            *out_isa = isa_available(i);
            return OPRUN_OK;
        }
    }
    oprun_describe(error, "the instruction set '%s' is not one that this CPU runs:", wanted);
    for (int i = 0; isa_available(i); i++) {
        error_append(error, " %s", isa_available(i));
    }
    return OPRUN_INVALID;
}
