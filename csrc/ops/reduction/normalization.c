#include "ops/reduction/normalization.h"

#include <math.h>

#include "kernels/folds.h"

tl_status tl_check_normalized_dtypes(tl_call *call, const tl_tensor *weight, const tl_tensor *bias,
                                     tl_dtype *statistics) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (!tl_dtype_is_float(dtype)) return tl_raise_for_dtype(call, dtype);
    const tl_tensor *first = weight ? weight : bias;
    *statistics = first ? first->layout.dtype : dtype;
    TL_REQUIRE(call,
               (*statistics == dtype || *statistics == tl_dtype_computed(dtype)) &&
                   (!bias || bias->layout.dtype == *statistics),
               "the dtypes of weight and bias do not suit a %s input", tl_dtype_name(dtype));
    return TL_OK;
}

tl_status tl_prepare_normalization(tl_call *call, tl_dtype dtype, const tl_tensor *weight,
                                   const tl_tensor *bias, tl_normalization *arrays) {
    TL_TRY(tl_contiguous_as(call, weight, dtype, &weight));
    TL_TRY(tl_contiguous_as(call, bias, dtype, &bias));
    arrays->weight = weight ? weight->data : NULL;
    arrays->bias = bias ? bias->data : NULL;
    arrays->means = arrays->scales = NULL;
    for (int i = 1; i < call->result_count; i++) {
        tl_tensor *result;
        TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, i), dtype, &result));
        *(i == call->result_count - 1 ? &arrays->scales : &arrays->means) = result->data;
    }
    return TL_OK;
}

void tl_describe_empty_sets(const tl_normalization *arrays, tl_dtype dtype, int64_t count) {
    for (int64_t set = 0; arrays->scales && set < count; set++) {
        int64_t offset = set * tl_dtype_size(dtype);
        if (arrays->means) tl_store_number(dtype, (char *)arrays->means + offset, tl_int(0));
        tl_store_number(dtype, (char *)arrays->scales + offset, tl_float(NAN));
    }
}

void tl_normalize_doubles(const tl_normalization *arrays, int64_t set, int64_t length,
                          bool centered, int64_t first_parameter, int64_t repeats) {
    const double *in = (const double *)arrays->in + set * length;
    const double *weight = arrays->weight, *bias = arrays->bias;
    double *out = (double *)arrays->out + set * length;
    double mean = 0;
    if (centered) tl_folds_of(TL_FLOAT64)->sum(in, length, &mean);
    mean /= (double)length;
    double squares = tl_fold()->sum_terms(TL_TERM_SQUARED_DEVIATION, in, length, mean);
    double scale = 1 / sqrt(squares / (double)length + arrays->eps);
    for (int64_t i = 0; i < length; i++) out[i] = (in[i] - mean) * scale;
    for (int64_t i = 0, parameter = first_parameter; (weight || bias) && i < length; parameter++) {
        double factor = weight ? weight[parameter] : 1, shift = bias ? bias[parameter] : 0;
        for (int64_t end = i + repeats; i < end; i++) out[i] = out[i] * factor + shift;
    }
    if (arrays->means) ((double *)arrays->means)[set] = mean;
    if (arrays->scales) ((double *)arrays->scales)[set] = scale;
}
