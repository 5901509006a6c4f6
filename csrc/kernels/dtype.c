#include "kernels/dtype.h"

const char *tl_dtype_name(tl_dtype dtype) {
    static const char *const names[TL_DTYPE_LIMIT] = {
        [TL_UINT8] = "uint8",           [TL_INT8] = "int8",       [TL_INT16] = "int16",
        [TL_INT32] = "int32",           [TL_INT64] = "int64",     [TL_FLOAT16] = "float16",
        [TL_FLOAT32] = "float32",       [TL_FLOAT64] = "float64", [TL_COMPLEX64] = "complex64",
        [TL_COMPLEX128] = "complex128", [TL_BOOL] = "bool",       [TL_BFLOAT16] = "bfloat16",
        [TL_UINT16] = "uint16",         [TL_UINT32] = "uint32",   [TL_UINT64] = "uint64",
    };
    return tl_dtype_exists(dtype) ? names[dtype] : "?";
}
