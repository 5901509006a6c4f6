#include "base/cpu.h"

#include <string.h>

tl_isa tl_active_isa = TL_ISA_baseline;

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

tl_status tl_select_isa(const char *name, tl_error *err) {
    for (int isa = TL_ISA_COUNT - 1; isa >= 0; isa--) {
        if (tl_isa_runs_here(isa) && (!name || !*name || strcmp(name, tl_isa_name(isa)) == 0)) {
            tl_active_isa = isa;
            return TL_OK;
        }
    }
    tl_error_set(err, "TVMLITE_ISA is '%s', but this build on this CPU runs only:", name);
    for (int isa = 0; isa < TL_ISA_COUNT; isa++)
        if (tl_isa_runs_here(isa)) tl_error_append(err, " %s", tl_isa_name(isa));
    return TL_ERR_ARGUMENT;
}
