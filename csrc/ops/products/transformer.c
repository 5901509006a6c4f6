/* The fused operators that nn.MultiheadAttention and nn.TransformerEncoderLayer call under no_grad.
 * Their payload, if they have one, is a tl_weight_set. */
#include <math.h>

#include "dispatch/compose.h"
#include "ops/products/heads.h"
#include "ops/products/nested.h"
#include "ops/products/weights.h"

static bool is_contiguous_float32(tl_value value) {
    return value.tensor->layout.dtype == TL_FLOAT32 && tl_is_contiguous(&value.tensor->layout);
}

/* activation(linear(input, weight, bias) + residual) for a 3-d input, where `parameters` holds the
 * weight and then the bias. The residual may be None; the activation is none, relu or gelu. */
static tl_value dense(tl_call *call, tl_value input, const tl_value *parameters, tl_value residual,
                      tl_activation_kind activation) {
    tl_layout layout = input.tensor->layout;
    const tl_layout *weight = &parameters[0].tensor->layout;
    const tl_tensor *bias = parameters[1].tensor;
    bool fuses = call->status == TL_OK && layout.rank == 3 &&
                 tl_dtype_computed(layout.dtype) == TL_FLOAT32 && weight->dtype == layout.dtype &&
                 weight->rank == 2 && weight->sizes[1] == layout.sizes[2] &&
                 bias->layout.dtype == layout.dtype && bias->layout.rank == 1 &&
                 bias->layout.sizes[0] == weight->sizes[0];
    if (fuses) layout.sizes[2] = weight->sizes[0];
    /* A 16-bit sum is rounded before anything is done with it. */
    bool fuses_all = tl_is_tensor(residual)
                         ? layout.dtype == TL_FLOAT32 && is_contiguous_float32(residual) &&
                               tl_same_shape(&residual.tensor->layout, &layout)
                         : layout.dtype == TL_FLOAT32 || activation == TL_ACTIVATION_NONE;
    if (!fuses || !fuses_all) {
        tl_value sum = fuses ? dense(call, input, parameters, tl_none(), TL_ACTIVATION_NONE)
                             : TL_DO(call, "linear", input, tl_plain_weight(call, parameters[0]),
                                     parameters[1]);
        if (tl_is_tensor(residual)) sum = TL_DO(call, "add_.Tensor", sum, residual);
        if (activation == TL_ACTIVATION_NONE) return sum;
        return TL_DO(call, activation == TL_ACTIVATION_GELU ? "gelu" : "relu", sum);
    }

    const tl_tensor *rows = input.tensor;
    call->status = tl_contiguous_as(call, rows, TL_FLOAT32, &rows);
    if (call->status == TL_OK) call->status = tl_contiguous_as(call, bias, TL_FLOAT32, &bias);
    layout.dtype = TL_FLOAT32;
    tl_set_contiguous(&layout);
    tl_value result = tl_make_tensor(call, &layout);
    tl_gemm gemm = {.m = tl_size_product(&layout, 0, 2),
                    .a = (const float *)rows->data,
                    .a_stride = weight->sizes[1],
                    .c = (float *)result.tensor->data,
                    .c_stride = layout.sizes[2],
                    .epilogue = {.bias = (const float *)bias->data,
                                 .residual = tl_is_tensor(residual)
                                                 ? (const float *)residual.tensor->data
                                                 : NULL,
                                 .residual_stride = layout.sizes[2],
                                 .activation = {.kind = activation, .high = INFINITY}}};
    if (call->status == TL_OK) call->status = tl_use_weight(call, parameters[0].tensor, &gemm);
    if (call->status == TL_OK) tl_gemm_parallel(&gemm);
    return tl_cast(call, result, weight->dtype);
}

typedef struct multi_head {
    const tl_value *inputs[3]; /* query, key and value */
    int64_t features, heads;
    const tl_value
        *parameters; /* the weight and bias of the input's projection, then the output's */
    tl_value mask, mask_type;
    bool needs_weights;
} multi_head;

static tl_status check_multi_head(tl_call *call, const multi_head *attention) {
    const tl_layout *query = &attention->inputs[0]->tensor->layout;
    int64_t features = attention->features;
    TL_REQUIRE(call, query->rank == 3 && query->sizes[2] == features,
               "the query must be [batch, tokens, embed_dim]");
    if (!tl_dtype_is_float(query->dtype)) return tl_raise_for_dtype(call, query->dtype);
    for (int i = 1; i < 3; i++)
        TL_REQUIRE(call, tl_same_shape(query, &attention->inputs[i]->tensor->layout),
                   "query, key and value must have one shape");
    const tl_layout *weight = &attention->parameters[0].tensor->layout;
    const tl_layout *bias = &attention->parameters[1].tensor->layout;
    TL_REQUIRE(call,
               weight->rank == 2 && weight->sizes[1] == features && weight->sizes[0] % 3 == 0 &&
                   weight->sizes[0] / 3 == features && bias->rank == 1 &&
                   bias->sizes[0] == weight->sizes[0],
               "qkv_weight must be [3 * embed_dim, embed_dim] and qkv_bias [3 * embed_dim]");
    TL_REQUIRE(call, attention->parameters[2].tensor->layout.rank == 2,
               "proj_weight must be a matrix");
    TL_REQUIRE(call, attention->heads > 0 && features % attention->heads == 0,
               "the number of heads must divide embed_dim");
    return TL_OK;
}

/* [batch, tokens, features] as [batch, heads, tokens, features / heads]. */
static tl_value split_heads(tl_call *call, tl_value tokens, int64_t heads) {
    tl_value split = TL_DO(call, "unflatten.int", tokens, tl_int(2), TL_INTS(call, heads, -1));
    return TL_DO(call, "transpose.int", split, tl_int(1), tl_int(2));
}

static void project_inputs(tl_call *call, const multi_head *attention, tl_value *projected) {
    const tl_value *const *inputs = attention->inputs;
    tl_value size = tl_int(attention->features);
    bool is_self = inputs[0]->tensor == inputs[1]->tensor && inputs[0]->tensor == inputs[2]->tensor;
    tl_value all =
        is_self ? dense(call, *inputs[0], attention->parameters, tl_none(), TL_ACTIVATION_NONE)
                : tl_none();
    tl_value weight = is_self ? tl_none() : tl_plain_weight(call, attention->parameters[0]);
    for (int i = 0; i < 3; i++) {
        tl_value start = tl_int(i * attention->features);
        tl_value part =
            is_self
                ? TL_DO(call, "narrow", all, tl_int(2), start, size)
                : TL_DO(call, "linear", *inputs[i],
                        TL_DO(call, "narrow", weight, tl_int(0), start, size),
                        TL_DO(call, "narrow", attention->parameters[1], tl_int(0), start, size));
        projected[i] = split_heads(call, part, attention->heads);
    }
}

/* Gives a bool mask that broadcasts to the scores. Whatever its dtype, non-zero hides. */
static tl_status arrange_mask(tl_call *call, const multi_head *attention, tl_value *mask) {
    enum { OVER_TOKENS, OVER_PADDING };
    *mask = attention->mask;
    if (tl_is_none(*mask)) return TL_OK;
    const int64_t *query = attention->inputs[0]->tensor->layout.sizes;
    const tl_layout *given = &mask->tensor->layout;
    int64_t type = attention->mask_type.i;
    TL_REQUIRE(call, !tl_is_none(attention->mask_type) || given->rank == 4,
               "the mask needs a mask_type");
    TL_REQUIRE(call, type >= 0 && type <= 2, "mask_type must be 0, 1 or 2");
    tl_layout wanted = {.rank = 4, .sizes = {query[0], attention->heads, query[1], query[1]}};
    if (given->rank == 2 && type <= OVER_PADDING)
        wanted = (tl_layout){.rank = 2, .sizes = {query[type == OVER_TOKENS], query[1]}};
    TL_REQUIRE(call, tl_same_shape(given, &wanted), "the mask must have the shape %s",
               tl_shape_text(&wanted).text);
    *mask = tl_cast(call, *mask, TL_BOOL);
    if (given->rank == 2 && type == OVER_PADDING)
        *mask = TL_DO(call, "unflatten.int", *mask, tl_int(1), TL_INTS(call, 1, 1, -1));
    return call->status;
}

/* Attends within one batch of heads, into `mixed`. Returns the weights if they were formed. */
static tl_value mix(tl_call *call, const tl_value *projected, tl_value mask, bool needs_weights,
                    tl_value mixed) {
    if (call->status != TL_OK) return mixed;
    const tl_layout *query = &projected[0].tensor->layout;
    double scale = 1 / sqrt((double)query->sizes[3]);
    if (needs_weights || query->dtype == TL_FLOAT64) {
        tl_value scores =
            TL_DO(call, "matmul", TL_DO(call, "mul.Scalar", projected[0], tl_float(scale)),
                  TL_DO(call, "transpose.int", projected[1], tl_int(2), tl_int(3)));
        if (tl_is_tensor(mask))
            scores = TL_DO(call, "masked_fill_.Scalar", scores, mask, tl_float(-INFINITY));
        tl_value weights = TL_DO(call, "softmax.int", scores, tl_int(3));
        TL_DO(call, "copy_", mixed, TL_DO(call, "matmul", weights, projected[2]));
        return weights;
    }
    tl_attention_layouts layouts = {
        .query = *query, .key = projected[1].tensor->layout, .value = projected[2].tensor->layout};
    tl_attention_rules rules = {.scale = (float)scale, .fill = -INFINITY};
    tl_attention_data data = {.query = projected[0].tensor->data,
                              .key = projected[1].tensor->data,
                              .value = projected[2].tensor->data};
    if (tl_is_tensor(mask)) {
        rules.mask = TL_MASK_HIDES;
        data.mask = mask.tensor->data;
    }
    tl_layout shape;
    call->status = tl_arrange_heads(&layouts, tl_is_tensor(mask) ? &mask.tensor->layout : NULL,
                                    false, &shape, call->err);
    if (call->status != TL_OK) return mixed;
    tl_heads heads;
    tl_plan_heads(&heads, &layouts, rules);
    call->status = tl_run_heads(call, &heads, data, mixed.tensor);
    return tl_none();
}

static void mix_sequences(tl_call *call, const tl_value *projected, tl_lengths lengths,
                          tl_value mixed) {
    for (int64_t i = 0, start = 0; i < lengths.count; start += lengths.at[i++]) {
        size_t mark = tl_mark(call);
        tl_value parts[4];
        for (int j = 0; j < 4; j++)
            parts[j] = TL_DO(call, "narrow", j < 3 ? projected[j] : mixed, tl_int(2), tl_int(start),
                             tl_int(lengths.at[i]));
        mix(call, parts, tl_none(), false, parts[3]);
        tl_release_to_mark(call, mark);
    }
}

/* Gives the projected result plus `residual`, which may be None, and the weights if they are
 * needed. `lengths` is NULL unless the inputs are nested. */
static tl_status attend(tl_call *call, const multi_head *attention, const tl_lengths *lengths,
                        tl_value residual, tl_value *result, tl_value *weights) {
    TL_TRY(call->status);
    TL_TRY(check_multi_head(call, attention));
    TL_REQUIRE(call, !lengths || tl_is_none(attention->mask), "a nested input takes no mask");
    tl_value mask;
    TL_TRY(arrange_mask(call, attention, &mask));
    tl_value projected[3];
    project_inputs(call, attention, projected);
    tl_layout layout = attention->inputs[0]->tensor->layout;
    tl_set_contiguous(&layout);
    /* Half types are mixed in float32, so that the result is there before the call ends. */
    tl_dtype dtype = layout.dtype;
    layout.dtype = tl_dtype_computed(dtype);
    tl_value mixed = tl_make_tensor(call, &layout);
    tl_value by_head = split_heads(call, mixed, attention->heads);
    if (lengths) mix_sequences(call, projected, *lengths, by_head);
    else *weights = mix(call, projected, mask, attention->needs_weights, by_head);
    *result = dense(call, tl_cast(call, mixed, dtype), attention->parameters + 2, residual,
                    TL_ACTIVATION_NONE);
    return call->status;
}

static tl_status run_multi_head_attention(tl_call *call) {
    enum { FEATURES = 3, HEADS, PARAMETERS, MASK = 9, NEEDS_WEIGHTS, AVERAGES, MASK_TYPE };
    const tl_value *args = call->args;
    multi_head attention = {.inputs = {&args[0], &args[1], &args[2]},
                            .features = args[FEATURES].i,
                            .heads = args[HEADS].i,
                            .parameters = &args[PARAMETERS],
                            .mask = args[MASK],
                            .mask_type = args[MASK_TYPE],
                            .needs_weights = tl_arg_bool(call, NEEDS_WEIGHTS)};
    if (tl_numel(tl_arg_layout(call, 0)) == 0) {
        TL_TRY(check_multi_head(call, &attention));
        return tl_return(call, TL_DO(call, "empty_like", args[0]));
    }
    tl_lengths lengths;
    bool is_nested = tl_is_nested(args[0].tensor, &lengths);
    if (is_nested && (attention.needs_weights || args[1].tensor != args[0].tensor ||
                      args[2].tensor != args[0].tensor))
        return tl_refuse(call, "a nested input supports only self-attention without weights");
    tl_value result;
    tl_value weights = tl_none();
    TL_TRY(attend(call, &attention, is_nested ? &lengths : NULL, tl_none(), &result, &weights));
    if (is_nested) return tl_return_nested(call, result, lengths);
    if (attention.needs_weights) {
        if (tl_arg_bool(call, AVERAGES))
            weights = TL_DO(call, "mean.dim", weights, TL_INTS(call, 1));
        call->results[1] = tl_retain(weights);
    }
    return tl_return(call, result);
}

enum {
    SOURCE,
    EMBED_DIM,
    HEAD_COUNT,
    ATTENTION_PARAMETERS,
    USES_GELU = 7,
    NORM_FIRST,
    EPS,
    FIRST_NORM,
    SECOND_NORM = 12,
    WIDENING = 14,
    NARROWING = 16,
    LAYER_MASK = 18,
    LAYER_MASK_TYPE,
};

static tl_value normalise(tl_call *call, tl_value tokens, int parameters) {
    return TL_DO(call, "layer_norm", tokens, TL_INTS(call, tl_arg_int(call, EMBED_DIM)),
                 call->args[parameters], call->args[parameters + 1], call->args[EPS]);
}

static tl_status run_encoder_layer(tl_call *call) {
    const tl_value *args = call->args;
    tl_value tokens = args[SOURCE];
    tl_lengths lengths;
    bool is_nested = tl_is_nested(tokens.tensor, &lengths);
    bool norm_first = tl_arg_bool(call, NORM_FIRST);
    if (tl_numel(&tokens.tensor->layout) == 0) {
        tokens = TL_DO(call, "clone", tokens);
        return is_nested ? tl_return_nested(call, tokens, lengths) : tl_return(call, tokens);
    }

    tokens = TL_DO(call, "contiguous", tokens);
    tl_value input = norm_first ? normalise(call, tokens, FIRST_NORM) : tokens;
    multi_head attention = {.inputs = {&input, &input, &input},
                            .features = args[EMBED_DIM].i,
                            .heads = args[HEAD_COUNT].i,
                            .parameters = &args[ATTENTION_PARAMETERS],
                            .mask = args[LAYER_MASK],
                            .mask_type = args[LAYER_MASK_TYPE]};
    tl_value unused;
    TL_TRY(attend(call, &attention, is_nested ? &lengths : NULL, tokens, &tokens, &unused));
    if (!norm_first) tokens = normalise(call, tokens, FIRST_NORM);

    input = norm_first ? normalise(call, tokens, SECOND_NORM) : tokens;
    tl_value wide = dense(call, input, &args[WIDENING], tl_none(),
                          tl_arg_bool(call, USES_GELU) ? TL_ACTIVATION_GELU : TL_ACTIVATION_CLAMP);
    tokens = dense(call, wide, &args[NARROWING], tokens, TL_ACTIVATION_NONE);
    if (!norm_first) tokens = normalise(call, tokens, SECOND_NORM);
    return is_nested ? tl_return_nested(call, tokens, lengths) : tl_return(call, tokens);
}

static const tl_op rows[] = {
    {TL_DIRECT(
         "aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, int? mask_type=None) -> (Tensor, Tensor)",
         TL_PURE, run_multi_head_attention),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_UNKNOWN_DTYPE, .traits = TL_READS_PACKED_WEIGHTS,
              .weights = 1 << 5 | 1 << 7)},
    {TL_DIRECT(
         "aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, float eps, Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None) -> Tensor",
         TL_PURE, run_encoder_layer),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_UNKNOWN_DTYPE, .traits = TL_READS_PACKED_WEIGHTS,
              .weights = 1 << 3 | 1 << 5 | 1 << 14 | 1 << 16)},
};
TL_OPERATORS(transformer, rows);
