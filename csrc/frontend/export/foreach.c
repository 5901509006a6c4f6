/* The `_foreach_` operators, each of which is a call of another for every item of its lists. */
#include "frontend/export/importer.h"

enum { MOST_INPUTS = 4 };

static const char *operator_for_items(tl_importer *in, const char *name) {
    static const char *const renamed[][2] = {
        {"maximum", "clamp_min"},   {"maximum_", "clamp_min_"},     {"minimum", "clamp_max"},
        {"minimum_", "clamp_max_"}, {"norm", "linalg_vector_norm"},
    };
    for (size_t i = 0; i < TL_COUNT_OF(renamed); i++)
        if (tl_text_is(name, renamed[i][0])) return tl_import_text(in, "aten::%s", renamed[i][1]);
    return tl_import_text(in, "aten::%s", name);
}

/* NULL for one that goes by position: the two operators name those differently. */
static const char *keyword_at(const tl_json *inputs, int i) {
    const char *name = tl_json_text(tl_json_get(&inputs->items[i], "name"));
    if (i == MOST_INPUTS - 1) return "value"; /* of addcmul and addcdiv */
    return name && tl_is_listed(name, "alpha dtype memory_format") ? name : NULL;
}

bool tl_import_foreach(tl_importer *in, const tl_json *node, const char *name) {
    const tl_json *inputs = tl_json_get(node, "inputs");
    int input_count = tl_json_count(inputs), count = 0;
    if (input_count > MOST_INPUTS) return false;
    tl_vars lists[MOST_INPUTS];
    const char *keywords[MOST_INPUTS];
    for (int k = 0; k < input_count; k++) {
        lists[k] = tl_import_items(in, tl_argument_at(node, k));
        keywords[k] = keyword_at(inputs, k);
        count = TL_MAX(count, lists[k].count);
    }
    name = operator_for_items(in, name);
    tl_vars results = tl_new_vars(in, count);
    for (int i = 0; i < results.count && !tl_import_failed(in); i++) {
        tl_var *operands[MOST_INPUTS];
        for (int k = 0; k < input_count; k++) {
            if (lists[k].count != 1 && lists[k].count != count) return false;
            operands[k] = lists[k].at[lists[k].count == 1 ? 0 : i];
        }
        results.at[i] = tl_import_own_call(in, name, keywords, (tl_vars){input_count, operands});
        if (!results.at[i]) return false;
    }
    tl_define_outputs(in, tl_json_get(node, "outputs"), results);
    return true;
}
