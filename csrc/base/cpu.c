#include "base/cpu.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include "base/os/cores.h"
#endif

tl_isa tl_active_isa = TL_ISA_baseline;
bool tl_uses_dot_products = false;

const char *tl_isa_name(tl_isa isa) {
#define NAME(name, ...) #name,
    static const char *const names[] = {TL_ISAS(NAME, 0)};
    return names[isa];
}

bool tl_isa_runs_here(tl_isa isa) {
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the registers. Every CPU with AVX2 has
     * F16C. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == TL_ISA_avx2) return avx2;
    if (isa == TL_ISA_avx512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
    return isa < TL_ISA_COUNT;
}

bool tl_isa_has_dot_products(tl_isa isa) {
#if defined(__x86_64__)
    enum { FEATURES_LEAF = 7, AVX_VNNI = 1 << 4 };
    unsigned eax, others[3];
    if (isa != TL_ISA_avx2) return isa == TL_ISA_avx512 && __builtin_cpu_supports("avx512vnni");
    return __get_cpuid_count(FEATURES_LEAF, 1, &eax, &others[0], &others[1], &others[2]) &&
           eax & AVX_VNNI;
#elif defined(__aarch64__)
    return isa == TL_ISA_neon && tl_cores_have_neon_dot_products();
#else
    (void)isa;
    return false;
#endif
}

tl_status tl_select_isa(const char *name, tl_error *err) {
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
