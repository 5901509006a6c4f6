#include "regions/activation.h"

#include <float.h>
#include <math.h>
#include <string.h>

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

static bool match_clamp(const tl_node *node, const char *name, tl_activation *clamp) {
    *clamp = (tl_activation){.kind = TL_ACTIVATION_CLAMP, .low = -INFINITY, .high = INFINITY};
    if (strcmp(name, "aten::relu") == 0 || strcmp(name, "aten::relu6") == 0) {
        clamp->low = 0;
        if (strcmp(name, "aten::relu6") == 0) clamp->high = 6;
        return true;
    }
    if (strcmp(name, "aten::clamp_min") == 0) return read_number(node, 1, &clamp->low);
    if (strcmp(name, "aten::clamp_max") == 0) return read_number(node, 1, &clamp->high);
    if (strcmp(name, "aten::hardtanh") != 0 && strcmp(name, "aten::clamp") != 0 &&
        strcmp(name, "aten::clip") != 0)
        return false;
    return read_number(node, 1, &clamp->low) && read_number(node, 2, &clamp->high) &&
           clamp->low <= clamp->high && (isfinite(clamp->low) || isfinite(clamp->high));
}

bool tl_match_activation(const tl_node *node, tl_activation *activation) {
    static const struct {
        const char *name;
        tl_activation_kind kind;
    } plain[] = {
        {"aten::silu", TL_ACTIVATION_SILU},
        {"aten::hardswish", TL_ACTIVATION_HARDSWISH},
        {"aten::hardsigmoid", TL_ACTIVATION_HARDSIGMOID},
        {"aten::sigmoid", TL_ACTIVATION_SIGMOID},
        {"aten::tanh", TL_ACTIVATION_TANH},
    };
    if (node->kind != TL_NODE_CALL || node->callee.form == TL_FORM_OUT) return false;
    for (int i = 1; i < node->input_count; i++)
        if (!tl_input(node, i)->is_constant) return false;

    const char *name = node->callee.op->full_name;
    *activation = (tl_activation){0};
    for (size_t i = 0; i < TL_COUNT_OF(plain); i++) {
        if (strcmp(name, plain[i].name) != 0) continue;
        activation->kind = plain[i].kind;
        return true;
    }
    if (strcmp(name, "aten::leaky_relu") == 0) {
        activation->kind = TL_ACTIVATION_LEAKY_RELU;
        return read_number(node, 1, &activation->slope);
    }
    if (strcmp(name, "aten::gelu") == 0) {
        tl_value mode = tl_input(node, 1)->constant;
        if (mode.tag != TL_TAG_STRING) return false;
        bool exact = tl_string_is(mode.string, "none");
        activation->kind = exact ? TL_ACTIVATION_GELU : TL_ACTIVATION_GELU_TANH;
        return exact || tl_string_is(mode.string, "tanh");
    }
    return match_clamp(node, name, activation);
}
