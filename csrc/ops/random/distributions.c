/* Operators that fill a tensor with independent draws. */
#include <float.h>
#include <math.h>

#include "dispatch/compose.h"
#include "kernels/move.h"
#include "ops/random/draws.h"

/* In order of the dtypes that they can fill: complex up to NORMAL, integers from GEOMETRIC on, and
 * bool from BERNOULLI on. */
typedef enum distribution {
    UNIFORM,
    NORMAL,
    LOG_NORMAL,
    CAUCHY,
    EXPONENTIAL,
    GAMMA,
    POISSON,
    BINOMIAL,
    GEOMETRIC,
    BERNOULLI,
    INTEGERS
} distribution;

typedef enum result_shape {
    GIVEN_SIZE,      /* `size` follows the parameters, and tensor options end the schema */
    LIKE_OPTIONS,    /* like argument 0, with tensor options and a memory format at the end */
    LIKE_SELF,       /* like argument 0 */
    LIKE_PARAMETERS, /* contiguous, of the broadcast of the arguments that are tensors */
} result_shape;

/* A row's data. Its variant is the distribution. A parameter is a number or a tensor. */
typedef struct signature {
    result_shape shape;
    int first_parameter, parameter_count;
} signature;

typedef struct draw_plan {
    int digits;  /* of the dtype's significand */
    int64_t low; /* for INTEGERS */
    uint64_t choices;
} draw_plan;

static int significant_bits(tl_dtype dtype) {
    if (dtype == TL_BOOL) return 1;
    if (tl_dtype_is_integer(dtype))
        return TL_MIN((int)tl_dtype_size(dtype) * 8 - !tl_dtype_is_unsigned(dtype), 63);
    if (tl_dtype_is_half(dtype)) return dtype == TL_FLOAT16 ? 11 : 8;
    return tl_dtype_real(dtype) == TL_FLOAT32 ? FLT_MANT_DIG : DBL_MANT_DIG;
}

static bool accepts(distribution kind, double a, double b) {
    switch (kind) {
    case UNIFORM: return a <= b && isfinite(b - a);
    case NORMAL: return b >= 0;
    case LOG_NORMAL:
    case CAUCHY: return b > 0;
    case EXPONENTIAL: return a > 0;
    case GAMMA: return !(a < 0);
    case POISSON: return a >= 0;
    case GEOMETRIC: return a > 0 && a < 1;
    case BERNOULLI: return a >= 0 && a <= 1;
    case BINOMIAL:
    case INTEGERS: break;
    }
    return true;
}

static inline __attribute__((always_inline)) double
draw(tl_random_stream *stream, distribution kind, double a, double b, int digits) {
    switch (kind) {
    case UNIFORM:
        return a + (b - a) *
                       (double)(int64_t)(tl_random_bits(stream) >> (64 - digits) << (63 - digits)) *
                       0x1p-63;
    case NORMAL: return a + b * tl_draw_normal(stream);
    case LOG_NORMAL: return exp(a + b * tl_draw_normal(stream));
    case CAUCHY: return a + b * tan(M_PI * (tl_random_open_unit(stream) - 0.5));
    case EXPONENTIAL: return -log(tl_random_open_unit(stream)) / a;
    case GAMMA: return fmax(tl_draw_gamma(stream, a), digits == DBL_MANT_DIG ? DBL_MIN : FLT_MIN);
    case POISSON: return tl_draw_poisson(stream, a);
    case BINOMIAL: return tl_draw_binomial(stream, a, b);
    case GEOMETRIC: return ceil(log(tl_random_open_unit(stream)) / log1p(-a));
    case BERNOULLI:
    case INTEGERS: break;
    }
    return tl_random_unit(stream) < a;
}

static tl_status plan_layout(tl_call *call, const signature *form, tl_layout *result) {
    tl_dtype dtype;
    if (form->shape == GIVEN_SIZE) {
        TL_TRY(tl_arg_tensor_options(call, call->arg_count - 4, TL_FLOAT32, &dtype));
        return tl_arg_shape(call, form->parameter_count, dtype, result);
    }
    if (form->shape == LIKE_PARAMETERS) {
        tl_layout_assign(result, tl_arg_layout(call, tl_is_tensor(call->args[0]) ? 0 : 1));
        if (form->parameter_count == 2 && tl_is_tensor(call->args[1]))
            TL_TRY(tl_broadcast_shape(result, tl_arg_layout(call, 1), call->err));
        tl_set_contiguous(result);
        return TL_OK;
    }
    bool has_options = form->shape == LIKE_OPTIONS;
    int64_t format = has_options ? tl_arg_int_or(call, call->arg_count - 1, TL_PRESERVE_FORMAT)
                                 : TL_PRESERVE_FORMAT;
    TL_TRY(tl_layout_like(tl_arg_layout(call, 0), format, result, call->err));
    return has_options
               ? tl_arg_tensor_options(call, call->arg_count - 5, result->dtype, &result->dtype)
               : TL_OK;
}

/* The parameters are (), (high) or (low, high), and `high` may be None for the dtype's limit. */
static tl_status plan_integers(tl_call *call, const signature *form, tl_dtype dtype,
                               draw_plan *plan) {
    int last = form->first_parameter + form->parameter_count - 1;
    int64_t highest = (int64_t)(UINT64_MAX >> (64 - plan->digits)) + tl_dtype_is_float(dtype);
    plan->low = form->parameter_count == 2 ? tl_arg_int(call, form->first_parameter) : 0;
    if (form->parameter_count > 0 && tl_has_arg(call, last)) {
        TL_REQUIRE(call, plan->low < tl_arg_int(call, last),
                   "expected 'from' to be less than 'to'");
        highest = tl_arg_int(call, last) - 1;
    }
    int64_t limit = (int64_t)(UINT64_MAX >> (64 - plan->digits));
    int64_t lowest = dtype == TL_BOOL || tl_dtype_is_unsigned(dtype) ? 0 : -limit - 1;
    TL_REQUIRE(call,
               plan->low <= highest &&
                   (tl_dtype_is_float(dtype) || (plan->low >= lowest && highest <= limit)),
               "the range is out of bounds for %s", tl_dtype_name(dtype));
    plan->choices = (uint64_t)highest - (uint64_t)plan->low + 1;
    return TL_OK;
}

static tl_status plan_draws(tl_call *call) {
    distribution kind = (distribution)call->op->variant;
    tl_layout *result = tl_plan_result(call, 0);
    TL_TRY(plan_layout(call, call->op->data, result));
    tl_dtype dtype = result->dtype;
    if (tl_dtype_is_complex(dtype)
            ? kind > NORMAL
            : kind < (dtype == TL_BOOL ? BERNOULLI : GEOMETRIC) && !tl_dtype_is_float(dtype))
        return tl_raise_for_dtype(call, dtype);
    TL_NEW_PLAN(call, draw_plan, plan);
    plan->digits = significant_bits(dtype);
    return kind == INTEGERS ? plan_integers(call, call->op->data, dtype, plan) : TL_OK;
}

/* A parameter for each element, in row-major order, or one for all. */
typedef struct parameter {
    const double *each;
    double all;
} parameter;

static tl_status read_parameter(tl_call *call, tl_value argument, const tl_layout *shape,
                                parameter *out) {
    if (!tl_is_tensor(argument)) {
        out->all = tl_number_as_float(argument);
        return TL_OK;
    }
    if (tl_dtype_is_complex(argument.tensor->layout.dtype))
        return tl_refuse(call, "a complex parameter of a distribution");
    if (!tl_dtype_is_float(argument.tensor->layout.dtype))
        return tl_raise_for_dtype(call, argument.tensor->layout.dtype);
    tl_value expanded =
        TL_DO(call, "expand", argument, tl_make_ints(call, shape->sizes, shape->rank));
    TL_TRY(call->status);
    const tl_tensor *values;
    TL_TRY(tl_contiguous_as(call, expanded.tensor, TL_FLOAT64, &values));
    out->each = (const double *)values->data;
    return TL_OK;
}

enum { PIECE = 512 };

/* The common distributions get loops of their own. */
static void draw_piece(tl_random_stream *stream, distribution kind, double a, double b, int digits,
                       double *draws, int64_t count) {
    if (kind == NORMAL) {
        tl_draw_normals(stream, draws, count);
        for (int64_t i = 0; i < count; i++) draws[i] = a + b * draws[i];
    } else if (kind == UNIFORM || kind == BERNOULLI) {
        tl_random_stream own = *stream; /* which can stay in registers */
        for (int64_t i = 0; i < count; i++)
            draws[i] = draw(&own, kind == UNIFORM ? UNIFORM : BERNOULLI, a, b, digits);
        *stream = own;
    } else {
        for (int64_t i = 0; i < count; i++) draws[i] = draw(stream, kind, a, b, digits);
    }
}

static inline double parameter_at(parameter of, int64_t i) { return of.each ? of.each[i] : of.all; }

/* For the elements from `first` on. False if a parameter is out of range. */
static bool draw_each(tl_random_stream *stream, distribution kind, parameter a, parameter b,
                      int digits, double *draws, int64_t first, int64_t count) {
    if (kind == NORMAL) {
        tl_draw_normals(stream, draws, count);
        for (int64_t i = 0; i < count; i++) {
            double mean = parameter_at(a, first + i), deviation = parameter_at(b, first + i);
            if (!accepts(NORMAL, mean, deviation)) return false;
            draws[i] = mean + deviation * draws[i];
        }
        return true;
    }
    for (int64_t i = 0; i < count; i++) {
        double x = parameter_at(a, first + i), y = parameter_at(b, first + i);
        if (!accepts(kind, x, y)) return false;
        draws[i] = draw(stream, kind, x, y, digits);
    }
    return true;
}

/* Rounding can carry a uniform number up to its excluded bound, which then wraps to the other. */
static void wrap_at_bound(tl_dtype dtype, char *elements, int64_t count, double a, double b) {
    if (a == 0 && b == 1) return;
    for (int64_t i = 0; i < count; i++, elements += tl_dtype_size(dtype))
        if (dtype == TL_FLOAT32 ? *(float *)elements == (float)b
                                : tl_load_as_float(dtype, elements) >= b)
            tl_store_number(dtype, elements, tl_float(a));
}

static void draw_integers(tl_random_stream *stream, const draw_plan *plan, tl_dtype dtype, char *to,
                          int64_t count) {
    int64_t draws[PIECE];
    for (int64_t i = 0; i < count; i++)
        draws[i] = tl_wrapping_add(plan->low, (int64_t)tl_random_below(stream, plan->choices));
    tl_caster()->run(to, dtype, draws, TL_INT64, count);
}

static tl_status run_draws(tl_call *call) {
    const draw_plan *plan = call->plan;
    const signature *form = call->op->data;
    distribution kind = (distribution)call->op->variant;
    tl_tensor *result = tl_result_tensor(call, 0);
    parameter a = {.all = 0}, b = {.all = 1};
    for (int k = 0; k < form->parameter_count && kind != INTEGERS; k++)
        TL_TRY(read_parameter(call, call->args[form->first_parameter + k], &result->layout,
                              k ? &b : &a));
    TL_REQUIRE(call, a.each || b.each || accepts(kind, a.all, b.all),
               "a parameter of the distribution is out of range");
    if (a.each || b.each) TL_TRY(tl_contiguous_result(call, result, result->layout.dtype, &result));
    /* The result is dense, and the parts of a complex number are drawn separately. */
    tl_dtype dtype = tl_dtype_real(result->layout.dtype);
    int64_t parts = dtype == result->layout.dtype ? 1 : 2, size = tl_dtype_size(dtype);
    if (parts == 2 && kind == NORMAL) b.all *= M_SQRT1_2;
    tl_prepare_draws();
    tl_random_stream stream;
    TL_TRY(tl_next_random_stream(call, &stream));
    for (int64_t at = 0, total = tl_numel(&result->layout) * parts; at < total; at += PIECE) {
        int64_t count = TL_MIN(total - at, PIECE);
        char *to = result->data + at * size;
        if (kind == INTEGERS) {
            draw_integers(&stream, plan, dtype, to, count);
            continue;
        }
        double draws[PIECE];
        if (!a.each && !b.each) draw_piece(&stream, kind, a.all, b.all, plan->digits, draws, count);
        else
            TL_REQUIRE(call, draw_each(&stream, kind, a, b, plan->digits, draws, at, count),
                       "a parameter of the distribution is out of range");
        tl_caster()->run(to, dtype, draws, TL_FLOAT64, count);
        if (kind == UNIFORM) wrap_at_bound(dtype, to, count, a.all, b.all);
    }
    return TL_OK;
}

/* The row's data names the functional operator that takes the same arguments. */
static tl_status run_refill(tl_call *call) {
    return tl_return(call, TL_DO(call, "copy_", call->args[0],
                                 tl_do(call, call->op->data, call->args, call->arg_count)));
}

static tl_status run_randint_below_tensor(tl_call *call) {
    tl_value args[8];
    for (int i = 0; i < call->arg_count; i++) args[i] = call->args[i];
    TL_REQUIRE(call, tl_arg_layout(call, 1)->rank == 0, "high must be a 0-d tensor");
    args[1] = TL_DO(call, "Int.Tensor", args[1]);
    return tl_return(call, tl_do(call, call->op->data, args, call->arg_count));
}

/* Gamma draws, divided by their sum. They are made in float64, where few of them underflow. */
static tl_status run_dirichlet(tl_call *call) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (dtype != TL_FLOAT32 && dtype != TL_FLOAT64) return tl_raise_for_dtype(call, dtype);
    tl_value shares =
        TL_DO(call, "_standard_gamma", tl_cast(call, call->args[0], TL_FLOAT64), call->args[1]);
    TL_DO(call, "div_.Tensor", shares,
          TL_DO(call, "sum.dim_IntList", shares, TL_INTS(call, -1), tl_bool(true)));
    bool single = dtype == TL_FLOAT32;
    return tl_return(call, TL_DO(call, "clamp_", tl_cast(call, shares, dtype),
                                 tl_float(single ? FLT_MIN : DBL_MIN),
                                 tl_float(1 - (single ? FLT_EPSILON : DBL_EPSILON) / 2.0)));
}

#define ROW(schema, kind, ...) DRAWING_ROW(schema, kind, .facts = {0}, __VA_ARGS__)
#define DRAWING_ROW(schema, kind, facts, ...)                                                      \
    {                                                                                              \
        TL_PLANNED("aten::" schema ") -> Tensor", TL_RANDOM, plan_draws, run_draws), facts,        \
            .variant = (kind), .data = &(const signature) {                                        \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define GENERATOR "Generator? generator=None"
#define PLACEMENT "Layout? layout=None, Device? device=None, bool? pin_memory=None"
#define OPTIONS "ScalarType? dtype=None, " PLACEMENT
/* A schema without a generator, and its overload with one. */
#define CREATE(name, seeded_name, arguments, dtype, kind, count)                                   \
    DRAWING_ROW(name "(" arguments "SymInt[] size, *, ScalarType? dtype=" dtype ", " PLACEMENT,    \
                kind,                                                                              \
                TL_FACTS(count ? TL_UNKNOWN_SHAPE : TL_LISTED_SIZES,                               \
                         count ? TL_UNKNOWN_DTYPE : TL_NAMED_OR_FLOAT32),                          \
                GIVEN_SIZE, 0, count),                                                             \
        ROW(seeded_name "(" arguments                                                              \
                        "SymInt[] size, *, Generator? generator, ScalarType? dtype=" dtype         \
                        ", " PLACEMENT,                                                            \
            kind, GIVEN_SIZE, 0, count)
#define LIKE(name, seeded_name, arguments, kind, count)                                            \
    ROW(name "(Tensor self, " arguments "*, " OPTIONS ", MemoryFormat? memory_format=None", kind,  \
        LIKE_OPTIONS, 1, count),                                                                   \
        ROW(seeded_name "(Tensor self, " arguments "*, Generator? generator, " OPTIONS             \
                        ", MemoryFormat? memory_format=None",                                      \
            kind, LIKE_OPTIONS, 1, count)
#define REFILL(name, arguments, kind, count)                                                       \
    ROW(name "(Tensor self, " arguments "*, " GENERATOR, kind, LIKE_SELF, 1, count)

static const tl_op rows[] = {
    CREATE("rand", "rand.generator", "", "None", UNIFORM, 0),
    CREATE("randn", "randn.generator", "", "None", NORMAL, 0),
    CREATE("randint", "randint.generator", "SymInt high, ", "4", INTEGERS, 1),
    CREATE("randint.low", "randint.low_generator", "SymInt low, SymInt high, ", "4", INTEGERS, 2),
    LIKE("rand_like", "rand_like.generator", "", UNIFORM, 0),
    LIKE("randn_like", "randn_like.generator", "", NORMAL, 0),
    LIKE("randint_like", "randint_like.generator", "SymInt high, ", INTEGERS, 1),
    LIKE("randint_like.low_dtype", "randint_like.low_generator_dtype", "SymInt low, SymInt high, ",
         INTEGERS, 2),
    REFILL("uniform", "float from=0., float to=1., ", UNIFORM, 2),
    REFILL("normal_functional", "float mean=0., float std=1., ", NORMAL, 2),
    REFILL("log_normal", "float mean=1., float std=2., ", LOG_NORMAL, 2),
    REFILL("cauchy", "float median=0., float sigma=1., ", CAUCHY, 2),
    REFILL("exponential", "float lambd=1., ", EXPONENTIAL, 1),
    REFILL("geometric", "float p, ", GEOMETRIC, 1),
    ROW("bernoulli.p(Tensor self, float p, *, " GENERATOR, BERNOULLI, LIKE_PARAMETERS, 1, 1),
    REFILL("bernoulli.Tensor", "Tensor p, ", BERNOULLI, 1),
    REFILL("random", "", INTEGERS, 0),
    REFILL("random.to", "int to, ", INTEGERS, 1),
    REFILL("random.from", "int from, int? to, ", INTEGERS, 2),
    ROW("normal.float_float(float mean, float std, SymInt[] size, *, " GENERATOR ", " OPTIONS,
        NORMAL, GIVEN_SIZE, 0, 2),
    ROW("normal.Tensor_float(Tensor mean, float std=1., *, " GENERATOR, NORMAL, LIKE_PARAMETERS, 0,
        2),
    ROW("normal.float_Tensor(float mean, Tensor std, *, " GENERATOR, NORMAL, LIKE_PARAMETERS, 0, 2),
    ROW("normal.Tensor_Tensor(Tensor mean, Tensor std, *, " GENERATOR, NORMAL, LIKE_PARAMETERS, 0,
        2),
    ROW("bernoulli(Tensor self, *, " GENERATOR, BERNOULLI, LIKE_PARAMETERS, 0, 1),
    ROW("poisson(Tensor self, " GENERATOR, POISSON, LIKE_PARAMETERS, 0, 1),
    ROW("_standard_gamma(Tensor self, " GENERATOR, GAMMA, LIKE_PARAMETERS, 0, 1),
    ROW("binomial(Tensor count, Tensor prob, " GENERATOR, BINOMIAL, LIKE_PARAMETERS, 0, 2),
    {TL_DIRECT("aten::normal_(Tensor(a!) self, float mean=0., float std=1., *, " GENERATOR
               ") -> Tensor(a!)",
               TL_RANDOM, run_refill),
     .data = "normal_functional"},
    {TL_DIRECT("aten::_no_grad_normal_(Tensor(a!) tensor, float mean, float std, " GENERATOR
               ") -> Tensor(a!)",
               TL_RANDOM, run_refill),
     .data = "normal_functional"},
    {TL_DIRECT("aten::_no_grad_uniform_(Tensor(a!) tensor, float a, float b, " GENERATOR
               ") -> Tensor(a!)",
               TL_RANDOM, run_refill),
     .data = "uniform"},
    {TL_DIRECT("aten::randint_like.Tensor(Tensor self, Tensor high, *, " OPTIONS
               ", MemoryFormat? memory_format=None) -> Tensor",
               TL_RANDOM, run_randint_below_tensor),
     .data = "randint_like"},
    {TL_DIRECT(
         "aten::randint_like.Tensor_generator(Tensor self, Tensor high, *, Generator? generator, " OPTIONS
         ", MemoryFormat? memory_format=None) -> Tensor",
         TL_RANDOM, run_randint_below_tensor),
     .data = "randint_like.generator"},
    {TL_DIRECT("aten::_sample_dirichlet(Tensor self, " GENERATOR ") -> Tensor", TL_RANDOM,
               run_dirichlet)},
};
TL_OPERATORS(distributions, rows);
