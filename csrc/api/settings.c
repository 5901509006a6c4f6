/* What concerns the whole process. */
#include "api/outcome.h"
#include "base/threads.h"
#include "kernels/openblas.h"
#include "ops/random/generator.h"

const char *tvmlite_version(void) { return TVMLITE_VERSION; }

int tvmlite_get_num_threads(void) { return tl_thread_count(); }

void tvmlite_manual_seed(uint64_t seed) { tl_manual_seed(seed); }

tvmlite_status tvmlite_set_num_threads(int count) {
    tl_error err;
    if (count < 1 || count > TL_MAX_THREADS)
        return tl_report(tl_fail(&err, TL_ERR_ARGUMENT,
                                 "the number of threads must be from 1 to %d", TL_MAX_THREADS),
                         &err);
    tl_set_thread_count(count);
    return TVMLITE_OK;
}

void tvmlite_set_blas_library(const char *path) { tl_blas_set_library(path, false); }
