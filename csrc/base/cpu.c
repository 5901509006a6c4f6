#include "base/cpu.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/os/cores.h"

/* A larger cache is shared among several cores, as a rule. */
enum { SMALLEST_L2 = 256 << 10, USUAL_L2 = 512 << 10, LARGEST_L2 = 2 << 20 };

tl_isa tl_active_isa = TL_ISA_baseline;
bool tl_uses_dot_products = false;
int64_t tl_l2_floats = USUAL_L2 / sizeof(float);

const char *tl_isa_name(tl_isa isa) {
#define NAME(name, ...) #name,
    static const char *const names[] = {TL_ISAS(NAME, 0)};
    return names[isa];
}

#if defined(__x86_64__)
/* The processor is asked directly. __builtin_cpu_supports leaves that to the compiler's runtime,
 * and Zig's, which builds the wheel, always says no. */
typedef struct answer {
    unsigned a, b, c, d;
} answer;

static answer ask_processor(unsigned leaf, unsigned subleaf) {
    answer given = {0};
    (void)__get_cpuid_count(leaf, subleaf, &given.a, &given.b, &given.c, &given.d);
    return given;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static bool has_vectors_of(tl_isa isa) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
    if (!has_all(ask_processor(1, 0).c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return false;
    unsigned saved, high; /* the registers that the operating system saves */
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    unsigned features = ask_processor(7, 0).b;
    if (isa == TL_ISA_avx2) return has_all(saved, YMM_STATE) && has_all(features, bit_AVX2);
    return has_all(saved, ZMM_STATE) &&
           has_all(features, bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
}
#endif

bool tl_isa_runs_here(tl_isa isa) {
#if defined(__x86_64__)
    if (isa == TL_ISA_avx2 || isa == TL_ISA_avx512) return has_vectors_of(isa);
#endif
    return isa < TL_ISA_COUNT;
}

bool tl_isa_has_dot_products(tl_isa isa) {
#if defined(__x86_64__)
    enum { AVX_VNNI = 1 << 4 };
    if (isa == TL_ISA_avx2) return has_all(ask_processor(7, 1).a, AVX_VNNI);
    return isa == TL_ISA_avx512 && has_all(ask_processor(7, 0).c, bit_AVX512VNNI);
#elif defined(__aarch64__)
    return isa == TL_ISA_neon && tl_cores_have_neon_dot_products();
#else
    (void)isa;
    return false;
#endif
}

tl_status tl_select_isa(const char *name, tl_error *err) {
    long l2 = tl_second_cache_bytes();
    if (l2 > 0) tl_l2_floats = TL_MAX(SMALLEST_L2, TL_MIN(l2, LARGEST_L2)) / (long)sizeof(float);
    for (int isa = TL_ISA_COUNT - 1; isa >= 0; isa--) {
        if (tl_isa_runs_here(isa) && (!name || !*name || strcmp(name, tl_isa_name(isa)) == 0)) {
            tl_active_isa = isa;
            tl_uses_dot_products = (!name || !*name) && tl_isa_has_dot_products(isa);
            return TL_OK;
        }
    }
    tl_error_set(err, "TVMLITE_ISA is '%s', but this build on this CPU runs only:", name);
    for (int isa = 0; isa < TL_ISA_COUNT; isa++)
        if (tl_isa_runs_here(isa)) tl_error_append(err, " %s", tl_isa_name(isa));
    return TL_ERR_ARGUMENT;
}
