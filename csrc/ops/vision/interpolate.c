/* The resize operators of files from before F.interpolate was written in TorchScript. They choose
 * the operator by the mode and the input's rank. */
#include <math.h>

#include "dispatch/compose.h"

enum { SIZE = 1, FACTOR, MODE, ALIGN_CORNERS, RECOMPUTES, ANTIALIASES };

/* By the number of spatial dims. */
static const struct {
    const char *mode, *operators[4];
} resizers[] = {
    {"nearest", {NULL, "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"}},
    {"area", {NULL, "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}},
    {"linear", {[1] = "upsample_linear1d"}},
    {"bilinear", {[2] = "upsample_bilinear2d"}},
    {"bicubic", {[2] = "upsample_bicubic2d"}},
    {"trilinear", {[3] = "upsample_trilinear3d"}},
};

/* A row's variant is the mode where the schema has none. */
enum { NEAREST = 0, AREA = 1, BILINEAR = 3 };

/* From a list, or a number that stands for every dim; None if there is none. */
static tl_value for_dim(tl_value given, int dim) {
    if (given.tag != TL_TAG_LIST) return given;
    return dim < given.list->count ? given.list->items[dim] : tl_none();
}

static tl_status read_sizes(tl_call *call, int dims, tl_value *sizes) {
    *sizes = call->args[SIZE];
    if (sizes->tag == TL_TAG_LIST) return TL_OK;
    int64_t each[3];
    for (int d = 0; d < dims; d++) {
        tl_value factor = for_dim(call->args[FACTOR], d);
        TL_REQUIRE(call, tl_has_arg(call, SIZE) || !tl_is_none(factor),
                   "expected a size, or a scale factor for each spatial dim");
        each[d] = tl_has_arg(call, SIZE)
                      ? sizes->i
                      : tl_truncate_to_int(floor((double)tl_arg_layout(call, 0)->sizes[2 + d] *
                                                 tl_number_as_float(factor)));
    }
    *sizes = tl_make_ints(call, each, dims);
    return call->status;
}

static tl_status run_interpolate(tl_call *call) {
    int dims = tl_arg_layout(call, 0)->rank - 2, mode = call->op->variant,
        modes = TL_COUNT_OF(resizers);
    bool names_mode = call->arg_count > MODE, has_options = call->arg_count > RECOMPUTES;
    while (names_mode && mode < modes &&
           !tl_string_is(call->args[MODE].string, resizers[mode].mode))
        mode++;
    TL_REQUIRE(call, mode < modes && dims >= 1 && dims <= 3 && resizers[mode].operators[dims],
               "the mode is unknown, or does not fit a %d-d input", dims + 2);
    TL_REQUIRE(call, mode > AREA || !names_mode || !tl_has_arg(call, ALIGN_CORNERS),
               "align_corners can only be set for the interpolating modes");
    TL_REQUIRE(call, !has_options || !tl_arg_bool(call, ANTIALIASES),
               "antialias is not supported by this operator");
    tl_value args[6] = {call->args[0]};
    int count = 2;
    TL_TRY(read_sizes(call, dims, &args[1]));
    if (mode > AREA)
        args[count++] = tl_bool(!names_mode || tl_arg_int_or(call, ALIGN_CORNERS, false));
    bool keeps_factors = has_options && mode != AREA && !tl_arg_int_or(call, RECOMPUTES, true);
    for (int d = 0; keeps_factors && d < dims; d++) args[count++] = for_dim(call->args[FACTOR], d);
    return tl_return(call, tl_do(call, resizers[mode].operators[dims], args, count));
}

#define ROW(name, size, factor, rest, mode)                                                        \
    {                                                                                              \
        TL_DIRECT("aten::" name "(Tensor input, " size "? size=None, " factor                      \
                  "? scale_factor=None" rest ") -> Tensor",                                        \
                  TL_PURE, run_interpolate),                                                       \
            .variant = (mode)                                                                      \
    }
#define NAMED ", str mode=\"nearest\", bool? align_corners=None"
#define OPTIONS NAMED ", bool? recompute_scale_factor=None, bool antialias=False"

static const tl_op rows[] = {
    ROW("__interpolate", "int", "float", OPTIONS, 0),
    ROW("__interpolate.size_list", "int[]", "float", OPTIONS, 0),
    ROW("__interpolate.scale_list", "int", "float[]", OPTIONS, 0),
    ROW("__interpolate.size_list_scale_list", "int[]", "float[]", OPTIONS, 0),
    ROW("__upsample", "int", "int", NAMED, 0),
    ROW("__upsample.size_list", "int[]", "int", NAMED, 0),
    ROW("__upsample_nearest", "int", "int", "", NEAREST),
    ROW("__upsample_nearest.size_list", "int[]", "int", "", NEAREST),
    ROW("__upsample_bilinear", "int", "int", "", BILINEAR),
    ROW("__upsample_bilinear.size_list", "int[]", "int", "", BILINEAR),
    ROW("__upsample_bilinear.scale_list", "int", "int[]", "", BILINEAR),
    ROW("__upsample_bilinear.size_list_scale_list", "int[]", "int[]", "", BILINEAR),
};
TL_OPERATORS(old_resize, rows);
