/* Loading OpenBLAS on first need, and calling it safely. */
#ifndef TL_KERNELS_OPENBLAS_H
#define TL_KERNELS_OPENBLAS_H

#include "base/os/library.h"

/* Names the shared library; call it before any program runs. Without a call, or with NULL, the
 * system's libopenblas is tried. A private copy is one that nobody else in the process uses: it is
 * kept from starting threads of its own. The settings of any other are left to the host. */
void tl_blas_set_library(const char *path, bool is_private);

/* Does nothing once it has succeeded. Fails with TL_ERR_MEMORY if there is no room for the
 * library's buffer, and with TL_ERR_UNSUPPORTED if it is missing or of the wrong kind. */
tl_status tl_blas_load(tl_error *err);
/* For callers that can do without: whether it is loaded. It tries again once a second at most. */
bool tl_blas_is_available(void);

/* A routine of the loaded library, by its name without a prefix: "cblas_dgemm", "dgetrf_". NULL if
 * there is none. Its integers have 32 bits. */
tl_library_function tl_blas_routine(const char *name);

/* Any thread may call a routine, but only between these two, and must not ask tl_should_stop()
 * there. Entering fails only once the process has begun to exit. */
bool tl_blas_enter(void);
void tl_blas_leave(void);

#endif
