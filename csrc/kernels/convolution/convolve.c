/* Choosing the algorithm, and the resources that it runs on. */
#include "base/threads.h"
#include "kernels/convolution/sparse.h"

enum {
    MULTIPLY_ADDS_PER_THREAD = 1 << 17,
    /* Two sizes are enough for most layers, so that a network's workspace seldom moves. */
    SMALL_WORKSPACE = 1 << 16,
    LARGE_WORKSPACE_PER_THREAD = 1 << 20,
};

void tl_workspace_release(tl_workspace *workspace) {
    tl_pool_free(workspace->data, workspace->bytes);
    tl_pool_free(workspace->widened, workspace->widened_bytes);
    *workspace = (tl_workspace){0};
}

char *tl_reserve_workspace(tl_workspace *workspace, int64_t count, int64_t bytes) {
    if (!tl_checked_mul(count, bytes, &bytes)) return NULL;
    if (workspace->data && (size_t)bytes <= workspace->bytes) return workspace->data;
    tl_pool_free(workspace->data, workspace->bytes);
    if (bytes <= SMALL_WORKSPACE) bytes = SMALL_WORKSPACE;
    else bytes = TL_MAX(bytes, (int64_t)LARGE_WORKSPACE_PER_THREAD * tl_thread_count());
    workspace->data = tl_pool_alloc((size_t)bytes);
    workspace->bytes = (size_t)bytes;
    return workspace->data;
}

int tl_threads_for(double multiply_adds) {
    return (int)TL_MAX(1, TL_MIN(multiply_adds / MULTIPLY_ADDS_PER_THREAD, tl_thread_count()));
}

/* Of a filter and its expansion, only one can be narrow. */
static bool convolve_widened(tl_convolution convolution, tl_workspace *workspace) {
    const tl_filter **narrow = convolution.expansion ? &convolution.expansion : &convolution.filter;
    tl_filter wide = **narrow;
    size_t bytes = (size_t)tl_filter_floats(&wide) * sizeof(float);
    if (!workspace->widened || bytes > workspace->widened_bytes) {
        tl_pool_free(workspace->widened, workspace->widened_bytes);
        workspace->widened = tl_pool_alloc(bytes);
        workspace->widened_bytes = bytes;
        if (!workspace->widened) return false;
    }
    tl_widen_filter(&wide, workspace->widened);
    wide.weights = workspace->widened;
    wide.is_finite = tl_is_integer_packing(wide.strips->packing);
    wide.strips = NULL;
    *narrow = &wide;
    return tl_convolve(&convolution, workspace);
}

bool tl_convolve(const tl_convolution *convolution, tl_workspace *workspace) {
    if ((convolution->expansion ? convolution->expansion : convolution->filter)->strips)
        return convolve_widened(*convolution, workspace);
    if (convolution->filter->form == TL_FILTER_DEPTHWISE)
        return tl_convolve_depthwise(convolution, workspace);
    if (tl_suits_planes(convolution)) return tl_convolve_planes(convolution, workspace);
    if (convolution->allows_winograd && tl_bands_pay(convolution))
        return tl_convolve_in_bands(convolution, workspace);
    double direct_time = tl_time_when_sparse(convolution);
    if (convolution->allows_winograd && tl_winograd_pays(convolution, direct_time))
        return tl_convolve_by_winograd(convolution, workspace);
    return tl_convolve_directly(convolution, direct_time < 1, workspace);
}
