#include "frontend/text/overloads.h"

#include <limits.h>
#include <string.h>

/* One inexact input counts for more than the breadth of any schema. */
enum { NO_FIT = INT_MAX, INEXACT = 1 << 16 };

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

/* A parameter of one type of number also takes another, as an `int` takes a bool. */
static bool takes_another_number(const tl_parameter *parameter, const tl_var *input) {
    static const struct {
        const char *word;
        tl_tag other;
    } lenient[] = {{"int", TL_TAG_BOOL}, {"bool", TL_TAG_INT}, {"float", TL_TAG_INT}};
    if (input->type->kind == TL_TYPE_ANY) return false;
    uint32_t tags = tl_type_tags(input->type) | item_tags_of(input->type);
    for (size_t i = 0; i < TL_COUNT_OF(lenient); i++)
        if (strncmp(parameter->type, lenient[i].word, strlen(lenient[i].word)) == 0)
            return tags & 1U << lenient[i].other;
    return false;
}

/* How many kinds of value the callee accepts in all, and how many inputs are not of its types. */
static int distance(tl_callee callee, tl_var *const *inputs, int input_count, int output_count) {
    if (!tl_callee_accepts(callee, input_count, output_count)) return NO_FIT;
    const tl_operator *op = callee.op;
    int fixed = callee.form == TL_FORM_OUT ? op->first_out_arg : op->arg_count, total = 0;
    for (int i = 0; i < fixed; i++) {
        if (!takes(&op->args[i], inputs[i])) return NO_FIT;
        total += __builtin_popcount(op->args[i].tags) + __builtin_popcount(op->args[i].item_tags);
        if (takes_another_number(&op->args[i], inputs[i])) total += INEXACT;
    }
    for (int i = fixed; callee.form == TL_FORM_OUT && i < input_count; i++)
        if (!tl_is_tensor_var(inputs[i])) return NO_FIT;
    return total;
}

tl_callee tl_choose_overload(const char *name, tl_var *const *inputs, int input_count,
                             int output_count) {
    enum { MOST_LETTERS = 128 };
    char bare[MOST_LETTERS] = "";
    const char *overload = name + strcspn(name, ".");
    if (overload - name < MOST_LETTERS) memcpy(bare, name, (size_t)(overload - name));
    tl_callee best = {0};
    int least = NO_FIT;
    for (tl_callee callee = {0}; tl_next_overload(bare, &callee);) {
        if (best.op && callee.form != best.form) break;
        if (*overload && strcmp(overload, callee.op->full_name + strlen(callee.op->name)) != 0)
            continue;
        int own = distance(callee, inputs, input_count, output_count);
        if (own >= least) continue;
        best = callee;
        least = own;
    }
    return best;
}
