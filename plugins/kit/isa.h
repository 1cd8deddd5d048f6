/* One kernel source, compiled once for each instruction set. The build defines KIT_ISA in those
 * files, and the host picks among the resulting kernels at run time. */
#ifndef KIT_ISA_H
#define KIT_ISA_H

#include <oprun/plugin.h>

#define KIT_JOIN_(name, isa) name##_##isa
#define KIT_JOIN(name, isa) KIT_JOIN_(name, isa)
#define KIT_QUOTE_(word) #word
#define KIT_QUOTE(word) KIT_QUOTE_(word)

/* In a per-ISA file: the name of a global symbol, and the value for oprun_kernel.isa. */
#define KIT_NAME(name) KIT_JOIN(name, KIT_ISA)
#define KIT_ISA_NAME KIT_QUOTE(KIT_ISA)

/* Elsewhere: declares every build of a symbol, names the one for an instruction set, and lists the
 * addresses of a kernel's. */
#if defined(__x86_64__) && !defined(NO_ISA_DISPATCH)
#define KIT_DECLARE_BUILDS(type, name) type name##_portable, name##_avx2, name##_avx512
#define KIT_BUILD_FOR(isa, name)                                                                   \
    (*(strcmp(isa, "avx512") == 0 ? &name##_avx512                                                 \
       : strcmp(isa, "avx2") == 0 ? &name##_avx2                                                   \
                                  : &name##_portable))
#define KIT_KERNELS(name) &name##_portable, &name##_avx2, &name##_avx512
#elif defined(__aarch64__) && !defined(NO_ISA_DISPATCH)
#define KIT_DECLARE_BUILDS(type, name) type name##_portable, name##_neon
#define KIT_BUILD_FOR(isa, name) (*(strcmp(isa, "neon") == 0 ? &name##_neon : &name##_portable))
#define KIT_KERNELS(name) &name##_portable, &name##_neon
#else
#define KIT_DECLARE_BUILDS(type, name) type name##_portable
#define KIT_BUILD_FOR(isa, name) (*((void)(isa), &name##_portable))
#define KIT_KERNELS(name) &name##_portable
#endif
#define KIT_DECLARE_KERNELS(name) KIT_DECLARE_BUILDS(extern const oprun_kernel, name)

/* The fields that every bundled kernel of its kind shares. */
#define KIT_FAST_KERNEL_FOR(op_name, types)                                                        \
    .size = sizeof(oprun_kernel), .op = (op_name), .name = "fast", .isa = KIT_ISA_NAME,            \
    .priority = 10, .float_types = (types)
#define KIT_FAST_KERNEL(op_name) KIT_FAST_KERNEL_FOR(op_name, OPRUN_TYPE(OPRUN_F32))
#define KIT_FAST_HALF_KERNEL(op_name)                                                              \
    KIT_FAST_KERNEL_FOR(op_name, OPRUN_FLOATS & ~OPRUN_TYPE(OPRUN_F64))
#define KIT_REFERENCE_KERNEL(op_name)                                                              \
    .size = sizeof(oprun_kernel), .op = (op_name), .name = "reference",                            \
    .flags = OPRUN_KERNEL_REFERENCE

#endif
