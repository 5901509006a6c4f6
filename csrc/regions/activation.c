#include "regions/activation.h"

#include <float.h>
#include <math.h>

#include "analysis/operator_facts.h"

/* Leaves `number` alone for None. False for what float32 cannot hold, which PyTorch rejects. */
static bool read_number(const tl_node *node, int i, float *number) {
    tl_value value = tl_input(node, i)->constant;
    if (tl_is_none(value)) return true;
    if (value.tag != TL_TAG_INT && value.tag != TL_TAG_FLOAT) return false;
    double real = tl_number_as_float(value);
    if (!isinf(real) && !(fabs(real) <= FLT_MAX)) return false;
    *number = (float)real;
    return true;
}

static bool read_clamp(const tl_node *node, tl_activation *clamp) {
    *clamp = (tl_activation){.kind = TL_ACTIVATION_CLAMP, .low = -INFINITY, .high = INFINITY};
    switch (tl_role_of(node)) {
    case TL_ROLE_RELU: clamp->low = 0; return true;
    case TL_ROLE_RELU6:
        clamp->low = 0;
        clamp->high = 6;
        return true;
    case TL_ROLE_CLAMP_MIN: return read_number(node, 1, &clamp->low);
    case TL_ROLE_CLAMP_MAX: return read_number(node, 1, &clamp->high);
    case TL_ROLE_CLAMP:
        return read_number(node, 1, &clamp->low) && read_number(node, 2, &clamp->high) &&
               clamp->low <= clamp->high && (isfinite(clamp->low) || isfinite(clamp->high));
    default: return false;
    }
}

static bool read_gelu(const tl_node *node, tl_activation *gelu) {
    tl_value mode = tl_input(node, 1)->constant;
    if (mode.tag != TL_TAG_STRING) return false;
    bool exact = tl_string_is(mode.string, "none");
    gelu->kind = exact ? TL_ACTIVATION_GELU : TL_ACTIVATION_GELU_TANH;
    return exact || tl_string_is(mode.string, "tanh");
}

bool tl_match_activation(const tl_node *node, tl_activation *activation) {
    for (int i = 1; i < node->input_count; i++)
        if (!tl_input(node, i)->is_constant) return false;
    *activation = (tl_activation){0};
    switch (tl_role_of(node)) {
    case TL_ROLE_SILU: activation->kind = TL_ACTIVATION_SILU; return true;
    case TL_ROLE_HARDSWISH: activation->kind = TL_ACTIVATION_HARDSWISH; return true;
    case TL_ROLE_HARDSIGMOID: activation->kind = TL_ACTIVATION_HARDSIGMOID; return true;
    case TL_ROLE_SIGMOID: activation->kind = TL_ACTIVATION_SIGMOID; return true;
    case TL_ROLE_TANH: activation->kind = TL_ACTIVATION_TANH; return true;
    case TL_ROLE_GELU: return read_gelu(node, activation);
    case TL_ROLE_LEAKY_RELU:
        activation->kind = TL_ACTIVATION_LEAKY_RELU;
        return read_number(node, 1, &activation->slope);
    default: return read_clamp(node, activation);
    }
}
