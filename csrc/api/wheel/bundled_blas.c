/* The library in a wheel uses the OpenBLAS that lies beside it, unless the host names another. */
#include "kernels/openblas.h"

/* The loader replaces the first part with this library's folder. */
#ifdef __APPLE__
#define BUNDLED_BLAS "@loader_path/../.libs/libscipy_openblas.dylib"
#else
#define BUNDLED_BLAS "$ORIGIN/../.libs/libscipy_openblas.so"
#endif

__attribute__((constructor)) static void use_bundled_blas(void) {
    tl_blas_set_library(BUNDLED_BLAS, true);
}
