/* Choosing the algorithm, and the resources that it runs on. */
#include "base/threads.h"
#include "kernels/convolution/parts.h"

enum {
    MULTIPLY_ADDS_PER_THREAD = 1 << 17,
    /* Two sizes are enough for most layers, so that a network's workspace seldom moves. */
    SMALL_WORKSPACE = 1 << 16,
    LARGE_WORKSPACE_PER_THREAD = 1 << 20,
};

void tl_workspace_release(tl_workspace *workspace) {
    tl_pool_free(workspace->data, workspace->bytes);
    *workspace = (tl_workspace){0};
}

char *tl_reserve_workspace(tl_workspace *workspace, int64_t count, int64_t bytes) {
    if (!tl_checked_mul(count, bytes, &bytes)) return NULL;
    if (workspace->data && (size_t)bytes <= workspace->bytes) return workspace->data;
    tl_workspace_release(workspace);
    if (bytes <= SMALL_WORKSPACE) bytes = SMALL_WORKSPACE;
    else bytes = TL_MAX(bytes, (int64_t)LARGE_WORKSPACE_PER_THREAD * tl_thread_count());
    workspace->data = tl_pool_alloc((size_t)bytes);
    workspace->bytes = (size_t)bytes;
    return workspace->data;
}

int tl_threads_for(double multiply_adds) {
    return (int)TL_MAX(1, TL_MIN(multiply_adds / MULTIPLY_ADDS_PER_THREAD, tl_thread_count()));
}

bool tl_convolve(const tl_convolution *convolution, tl_workspace *workspace) {
    if (convolution->filter->form == TL_FILTER_DEPTHWISE)
        return tl_convolve_depthwise(convolution, workspace);
    if (convolution->allows_winograd && tl_winograd_pays(convolution))
        return tl_convolve_by_winograd(convolution, workspace);
    return tl_convolve_directly(convolution, workspace);
}
