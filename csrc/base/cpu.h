/* The instruction set that the kernels use. */
#ifndef TL_BASE_CPU_H
#define TL_BASE_CPU_H

#include "base/status.h"

/* X(name) for each set that this build holds, from least to most preferred. `wide` has AVX-512's
 * vector width and tile shapes in portable code: it tests them where there is no such CPU, and is
 * never chosen unasked. */
#ifdef TL_WITH_WIDE_ISA
#define TL_TEST_ISAS(X, ...) X(wide, __VA_ARGS__)
#else
#define TL_TEST_ISAS(X, ...)
#endif
#if defined(__x86_64__)
#define TL_NATIVE_ISAS(X, ...) X(avx2, __VA_ARGS__) X(avx512, __VA_ARGS__)
#elif defined(__aarch64__)
#define TL_NATIVE_ISAS(X, ...) X(neon, __VA_ARGS__)
#else
#define TL_NATIVE_ISAS(X, ...)
#endif
#define TL_ISAS(X, ...)                                                                            \
    TL_TEST_ISAS(X, __VA_ARGS__) X(baseline, __VA_ARGS__) TL_NATIVE_ISAS(X, __VA_ARGS__)

#define TL_ISA_ENUMERATOR(name, ...) TL_ISA_##name,
typedef enum tl_isa { TL_ISAS(TL_ISA_ENUMERATOR, 0) TL_ISA_COUNT } tl_isa;

/* Packed weights and plans depend on it, so it changes only while no program exists. */
extern tl_isa tl_active_isa;
/* Whether the integer kernels use the active set's dot products of bytes: AVX-VNNI, AVX-512 VNNI or
 * NEON's. */
extern bool tl_uses_dot_products;
/* The floats that fit a core's second-level cache, from which the kernels size their blocks. */
extern int64_t tl_l2_floats;

const char *tl_isa_name(tl_isa isa);
bool tl_isa_runs_here(tl_isa isa);
/* For a set that runs here. */
bool tl_isa_has_dot_products(tl_isa isa);
/* Activates the set called `name`, or for NULL or "" the best one, with its dot products. Also
 * sets tl_l2_floats. */
tl_status tl_select_isa(const char *name, tl_error *err);

#endif
