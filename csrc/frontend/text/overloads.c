#include "frontend/text/overloads.h"

#include <limits.h>
#include <string.h>

enum { NO_FIT = INT_MAX };

static uint32_t item_tags_of(const tl_type *type) {
    uint32_t tags = 0;
    for (int i = 0; i < type->count; i++)
        if (type->kind == TL_TYPE_UNION) tags |= item_tags_of(type->items[i]);
        else if (type->kind == TL_TYPE_LIST) tags |= tl_type_tags(type->items[i]);
    return tags;
}

static bool takes(const tl_parameter *parameter, const tl_var *input) {
    if (input->type->kind == TL_TYPE_ANY) return true;
    if (tl_is_constant_of(input, TL_TAG_STRING) && parameter->tags & 1U << TL_TAG_DEVICE)
        return true;
    bool is_empty = tl_is_constant_of(input, TL_TAG_LIST) && input->constant.list->count == 0;
    return !(tl_type_tags(input->type) & ~parameter->tags) &&
           (is_empty || !(item_tags_of(input->type) & ~parameter->item_tags));
}

/* How many kinds of value the callee accepts in all. */
static int breadth(tl_callee callee, tl_var *const *inputs, int input_count, int output_count) {
    if (!tl_callee_accepts(callee, input_count, output_count)) return NO_FIT;
    const tl_operator *op = callee.op;
    int fixed = callee.form == TL_FORM_OUT ? op->first_out_arg : op->arg_count, total = 0;
    for (int i = 0; i < fixed; i++) {
        if (!takes(&op->args[i], inputs[i])) return NO_FIT;
        total += __builtin_popcount(op->args[i].tags) + __builtin_popcount(op->args[i].item_tags);
    }
    for (int i = fixed; callee.form == TL_FORM_OUT && i < input_count; i++)
        if (!tl_is_tensor_var(inputs[i])) return NO_FIT;
    return total;
}

static bool prints_as(tl_callee callee, const char *name) {
    const tl_operator *op = callee.op;
    if (callee.form != TL_FORM_IN_PLACE)
        return strcmp(op->name, name) == 0 || strcmp(op->full_name, name) == 0;
    tl_text text = {0};
    tl_print_callee_name(&text, callee);
    bool is_same = strcmp(tl_text_string(&text), name) == 0;
    tl_text_put(&text, op->full_name + strlen(op->name));
    is_same |= strcmp(tl_text_string(&text), name) == 0;
    tl_text_release(&text);
    return is_same;
}

tl_callee tl_choose_overload(const char *name, tl_var *const *inputs, int input_count,
                             int output_count) {
    size_t count;
    const tl_operator *operators = tl_all_operators(&count);
    tl_callee best = {0};
    int least = NO_FIT;
    for (tl_form form = TL_FORM_PLAIN; form <= TL_FORM_OUT && !best.op; form++) {
        for (size_t i = 0; i < count; i++) {
            tl_callee callee = {&operators[i], form};
            int own = tl_has_form(callee.op, form)
                          ? breadth(callee, inputs, input_count, output_count)
                          : NO_FIT;
            if (own >= least || !prints_as(callee, name)) continue;
            best = callee;
            least = own;
        }
    }
    return best;
}
