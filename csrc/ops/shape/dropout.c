/* Dropout, which outside training returns its input. */
#include <math.h>

#include "dispatch/compose.h"
#include "ops/shape/geometry.h"

enum { BY_FEATURE = 1, KEEPS_MOMENTS = 2, IN_PLACE = 4 };

static tl_value draw_kept(tl_call *call, tl_value blank, double dropped) {
    return TL_DO(call, "bernoulli_.p", blank, tl_float(1 - dropped));
}

static tl_status dropout(tl_call *call) {
    tl_value input = call->args[0];
    double p = tl_arg_float(call, 1);
    TL_REQUIRE(call, p >= 0 && p <= 1, "the probability must be between 0 and 1, but is %g", p);
    if (!tl_arg_bool(call, 2) || p == 0 || tl_numel(&input.tensor->layout) == 0)
        return tl_return(call, input);
    int variant = call->op->variant;
    const char *multiply = variant & IN_PLACE ? "mul_.Tensor" : "mul.Tensor";
    tl_layout shape = input.tensor->layout;
    if (p == 1)
        return tl_return(call, TL_DO(call, multiply, input, TL_DO(call, "zeros_like", input)));
    if (variant & BY_FEATURE) {
        TL_REQUIRE(call, shape.rank >= 2, "feature dropout needs at least 2 dims");
        for (int d = 2; d < shape.rank; d++) shape.sizes[d] = 1;
    }
    tl_set_contiguous(&shape);
    tl_value kept = draw_kept(call, tl_make_tensor(call, &shape), p);
    if (!(variant & KEEPS_MOMENTS))
        return tl_return(
            call, TL_DO(call, multiply, input, TL_DO(call, "div_.Scalar", kept, tl_float(1 - p))));
    /* A dropped element takes SELU's lower limit, and an affine map restores mean and variance. */
    const double limit = 1.7580993408473766;
    double gain = 1 / sqrt((limit * limit * p + 1) * (1 - p));
    tl_value shift = TL_DO(call, "mul.Scalar", TL_DO(call, "add.Scalar", kept, tl_float(p - 1)),
                           tl_float(limit * gain));
    tl_value scaled =
        TL_DO(call, multiply, input, TL_DO(call, "mul_.Scalar", kept, tl_float(gain)));
    return tl_return(call, TL_DO(call, "add_.Tensor", scaled, shift));
}

static tl_status native_dropout(tl_call *call) {
    tl_value input = call->args[0], output, mask;
    double p = tl_arg_float(call, 1);
    if (tl_arg_int_or(call, 2, true)) {
        tl_value kept = draw_kept(call, TL_DO(call, "empty_like", input), p);
        output = TL_DO(call, "mul_.Scalar", TL_DO(call, "mul.Tensor", input, kept),
                       tl_float(p == 1 ? 0 : 1 / (1 - p)));
        mask = tl_cast(call, kept, TL_BOOL);
    } else {
        output = TL_DO(call, "clone", input);
        mask = TL_DO(call, "ones_like", input, tl_int(TL_BOOL));
    }
    return tl_return_items(call, TL_TUPLE(call, output, mask));
}

enum { FLAGS = TL_RANDOM | TL_MAY_ALIAS };

#define DROPS TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_DROPOUT)

static const tl_op rows[] = {
    {TL_DIRECT("aten::dropout(Tensor input, float p, bool train) -> Tensor", FLAGS, dropout),
     DROPS},
    {TL_DIRECT("aten::dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)", TL_RANDOM,
               dropout),
     .variant = IN_PLACE, DROPS},
    {TL_DIRECT("aten::feature_dropout(Tensor input, float p, bool train) -> Tensor", FLAGS,
               dropout),
     .variant = BY_FEATURE, DROPS},
    {TL_DIRECT("aten::feature_dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)",
               TL_RANDOM, dropout),
     .variant = BY_FEATURE | IN_PLACE, DROPS},
    {TL_DIRECT("aten::alpha_dropout(Tensor input, float p, bool train) -> Tensor", FLAGS, dropout),
     .variant = KEEPS_MOMENTS, DROPS},
    {TL_DIRECT("aten::alpha_dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)",
               TL_RANDOM, dropout),
     .variant = KEEPS_MOMENTS | IN_PLACE, DROPS},
    {TL_DIRECT("aten::feature_alpha_dropout(Tensor input, float p, bool train) -> Tensor", FLAGS,
               dropout),
     .variant = BY_FEATURE | KEEPS_MOMENTS, DROPS},
    {TL_DIRECT("aten::feature_alpha_dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)",
               TL_RANDOM, dropout),
     .variant = BY_FEATURE | KEEPS_MOMENTS | IN_PLACE, DROPS},
    {TL_DIRECT("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
               TL_RANDOM, native_dropout)},
};
TL_OPERATORS(dropout, rows);
