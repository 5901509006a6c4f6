/* vmap. A graph marks where a tensor becomes a batch and where it ends as one, and the nodes
 * between are written for a single item. Each vmap that a node is inside has a number, its level.
 *
 * A batch is here an ordinary tensor with one leading dim for each of its levels, the lowest first.
 * An elementwise call runs once, on batches that broadcast. Any other node runs in a loop. */
#include "frontend/export/importer.h"

enum { MOST_LEVEL = 30 };

typedef struct batch {
    uint32_t levels;  /* `1 << level` for each */
    tl_var *stand_in; /* what its names mean while one node is converted, or NULL */
} batch;

static batch *batch_of(const tl_importer *in, const tl_var *var) {
    return tl_map_find(&in->batches, (const void *)&var, sizeof(void *));
}

static uint32_t levels_of(const tl_importer *in, const tl_var *var) {
    const batch *found = batch_of(in, var);
    return found ? found->levels : 0;
}

tl_var *tl_mark_batch(tl_importer *in, tl_var *tensor, uint32_t levels) {
    if (!tensor) return NULL;
    void **slot = tl_built(&in->builder, tl_map_slot(&in->batches, in->scratch,
                                                     (const void *)&tensor, sizeof(void *)));
    batch *entry = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, batch, 1));
    if (!slot || !entry) return NULL;
    entry->levels = levels;
    *slot = entry;
    return tensor;
}

tl_var *tl_current_meaning(const tl_importer *in, tl_var *var) {
    for (const batch *found; (found = batch_of(in, var)) && found->stand_in;) var = found->stand_in;
    return var;
}

/* With no `stand_ins`, each variable means itself again. */
static void set_stand_ins(tl_importer *in, tl_vars vars, const tl_vars *stand_ins) {
    for (int i = 0; i < vars.count; i++) {
        tl_var *stand_in = stand_ins && i < stand_ins->count ? stand_ins->at[i] : NULL;
        if (stand_in == vars.at[i]) continue;
        if (!batch_of(in, vars.at[i])) tl_mark_batch(in, vars.at[i], 0);
        batch *entry = batch_of(in, vars.at[i]);
        if (entry) entry->stand_in = stand_in;
    }
}

tl_vars tl_align_batches(tl_importer *in, tl_vars tensors, bool promotes) {
    tl_builder *builder = &in->builder;
    tl_vars levels = tl_new_vars(in, tensors.count), aligned = tl_new_vars(in, tensors.count);
    for (int i = 0; i < levels.count; i++)
        levels.at[i] = tl_build_int(builder, levels_of(in, tensors.at[i]));
    tl_node *node = tl_import_node(in, "tl::align_batches",
                                   TL_VARS(tl_import_list(in, TL_TENSOR_TYPE, tensors),
                                           tl_import_list(in, TL_INT_TYPE, levels),
                                           tl_build_bool(builder, promotes)));
    for (int i = 0; i < aligned.count; i++)
        aligned.at[i] = tl_build_output(builder, node, TL_TENSOR_TYPE);
    return tl_import_failed(in) ? (tl_vars){0} : aligned;
}

/* The ends of a batch. */

/* Of the whole tensor, for a dim of an item that has `leading` dims before it. */
static tl_var *whole_dim(tl_importer *in, const tl_json *argument, int leading) {
    int64_t dim = tl_json_int_or(tl_json_get(argument, "as_int"), INT64_MAX);
    if (dim > TL_MAX_RANK) tl_import_damaged(in, "a vmap has an impossible dimension");
    return tl_build_int(&in->builder, dim < 0 ? dim : tl_wrapping_add(dim, leading));
}

/* It is the innermost of the tensor's. */
static uint32_t level_in(tl_importer *in, const tl_json *argument, const tl_var *tensor) {
    int64_t level = tl_json_int_or(tl_json_get(argument, "as_int"), -1);
    if (level >= 0 && level <= MOST_LEVEL && levels_of(in, tensor) >> level <= 1)
        return 1U << level;
    tl_import_damaged(in, "a vmap has an impossible level");
    return 0;
}

static tl_var *begin_batch(tl_importer *in, const tl_json *node) {
    enum { TENSOR, DIM, LEVEL };
    tl_var *tensor = tl_import_argument(in, tl_argument_at(node, TENSOR));
    uint32_t outer = levels_of(in, tensor);
    uint32_t level = level_in(in, tl_argument_at(node, LEVEL), tensor);
    int leading = __builtin_popcount(outer);
    tensor = TL_BUILD(&in->builder, "movedim.int", TL_TENSOR_TYPE, tensor,
                      whole_dim(in, tl_argument_at(node, DIM), leading),
                      tl_build_int(&in->builder, leading));
    return tl_mark_batch(in, tensor, outer | level);
}

static tl_var *end_batch(tl_importer *in, const tl_json *node) {
    enum { TENSOR, LEVEL, SIZE, DIM };
    tl_builder *builder = &in->builder;
    tl_var *tensor = tl_import_argument(in, tl_argument_at(node, TENSOR));
    uint32_t levels = levels_of(in, tensor);
    uint32_t outer = levels & ~level_in(in, tl_argument_at(node, LEVEL), tensor);
    int leading = __builtin_popcount(outer);
    tl_var *place = tl_build_int(builder, leading);
    if (levels == outer) { /* All items are the same. */
        const tl_type *ints = tl_list_type(in, TL_INT_TYPE);
        tensor = TL_BUILD(builder, "unsqueeze", TL_TENSOR_TYPE, tensor, place);
        tl_var *sizes = TL_BUILD(builder, "size", ints, tensor);
        TL_BUILD(builder, "_set_item.t", ints, sizes, place,
                 tl_import_argument(in, tl_argument_at(node, SIZE)));
        tensor = TL_BUILD(builder, "expand", TL_TENSOR_TYPE, tensor, sizes,
                          tl_build_bool(builder, false));
    }
    tensor = TL_BUILD(builder, "movedim.int", TL_TENSOR_TYPE, tensor, place,
                      whole_dim(in, tl_argument_at(node, DIM), leading));
    return tl_mark_batch(in, tensor, outer);
}

void tl_import_transform(tl_importer *in, const tl_json *node, const char *name) {
    bool begins = tl_text_is(name, "_add_batch_dim");
    if (begins || tl_text_is(name, "_remove_batch_dim")) {
        tl_var *result = (begins ? begin_batch : end_batch)(in, node);
        tl_define_outputs(in, tl_json_get(node, "outputs"), (tl_vars){1, &result});
        return;
    }
    const char *randomness = tl_json_text(tl_json_get(tl_argument_at(node, 1), "as_string"));
    bool is_vmap = tl_text_after(name, "_vmap_") || tl_text_is(name, "lazy_load_decompositions");
    if (!is_vmap || (randomness && !tl_text_is(randomness, "error")))
        tl_import_unsupported(in, node,
                              is_vmap ? "vmap with random numbers" : "a derivative of torch.func",
                              "call run_decompositions() on the program, which writes it out");
}

/* The nodes between. */

typedef struct name_list {
    int count;
    const char **at; /* NULL to count them only */
} name_list;

/* Those in one node's inputs or outputs, in order. A nested graph has names of its own. */
static void collect_names(const tl_json *json, name_list *names) {
    if (!json || tl_text_is(json->key, "as_graph")) return;
    const char *name = json->count == 1 ? tl_name_in(json) : NULL;
    if (name && names->at) names->at[names->count] = name;
    names->count += name != NULL;
    for (int i = 0; json->kind >= TL_JSON_ARRAY && i < json->count; i++)
        collect_names(&json->items[i], names);
}

static name_list names_in(tl_importer *in, const tl_json *node, const char *member) {
    name_list counted = {0};
    collect_names(tl_json_get(node, member), &counted);
    name_list names = {
        .at = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, const char *, counted.count + 1))};
    if (names.at) collect_names(tl_json_get(node, member), &names);
    return names;
}

static tl_vars tensor_operands(tl_importer *in, const tl_json *node) {
    name_list names = names_in(in, node, "inputs");
    tl_vars tensors = tl_new_vars(in, names.count);
    tensors.count = 0;
    for (int i = 0; i < names.count && !tl_import_failed(in); i++) {
        tl_var *var = tl_find_name(in, names.at[i]);
        if (var && tl_is_tensor_var(var)) tensors.at[tensors.count++] = var;
    }
    return tensors;
}

/* Whether it is `plain[batch, batch, ...]`, whose indices broadcast as elementwise operands do. */
static bool indexes_by_batches(tl_importer *in, const tl_json *node, const tl_operator *op,
                               tl_vars tensors) {
    bool fits = tl_text_is(op->name, "aten::index") &&
                tl_json_count(tl_json_only(tl_argument_at(node, 1))) == tensors.count - 1;
    for (int i = 0; i < tensors.count; i++) fits &= (levels_of(in, tensors.at[i]) != 0) == (i > 0);
    return fits;
}

static bool only_copies(const tl_operator *op) {
    tl_role role = op->row->facts.role;
    return role == TL_ROLE_SAME_TENSOR || role == TL_ROLE_WHOLE_VIEW || role == TL_ROLE_CLONE ||
           role == TL_ROLE_CAST;
}

static void convert_at_once(tl_importer *in, const tl_json *node, tl_vars tensors, bool promotes) {
    uint32_t levels = 0;
    for (int i = 0; i < tensors.count; i++) levels |= levels_of(in, tensors.at[i]);
    tl_vars aligned = tl_align_batches(in, tensors, promotes);
    set_stand_ins(in, tensors, &aligned);
    tl_import_any_node(in, node);
    set_stand_ins(in, tensors, NULL);
    name_list outputs = names_in(in, node, "outputs");
    for (int i = 0; i < outputs.count; i++)
        tl_mark_batch(in, tl_find_name(in, outputs.at[i]), levels);
}

/* For the item at `index` of each batch that has `level`, which none has a lower one than. */
static void convert_for_item(tl_importer *in, const tl_json *node, tl_vars tensors, uint32_t level,
                             tl_var *index) {
    tl_vars items = tl_new_vars(in, tensors.count);
    for (int i = 0; i < items.count; i++) {
        uint32_t levels = levels_of(in, items.at[i] = tensors.at[i]);
        if (!(levels & level)) continue;
        tl_var *item = TL_BUILD(&in->builder, "select.int", TL_TENSOR_TYPE, tensors.at[i],
                                tl_build_int(&in->builder, 0), index);
        items.at[i] = tl_mark_batch(in, item, levels & ~level);
    }
    set_stand_ins(in, tensors, &items);
    tl_import_any_node(in, node);
    set_stand_ins(in, tensors, NULL);
}

static void convert_in_loop(tl_importer *in, const tl_json *node, tl_vars tensors, uint32_t level,
                            tl_var *trips) {
    tl_builder *builder = &in->builder;
    name_list outputs = names_in(in, node, "outputs");
    tl_vars lists = tl_new_vars(in, outputs.count), results = tl_new_vars(in, outputs.count);
    for (int i = 0; i < lists.count; i++)
        lists.at[i] = tl_import_list(in, TL_TENSOR_TYPE, (tl_vars){0});
    tl_var *always = tl_build_bool(builder, true);
    tl_enter_block(builder, tl_build_control(builder, TL_NODE_LOOP, TL_VARS(trips, always)), 0);
    convert_for_item(in, node, tensors, level, tl_build_parameter(builder, TL_INT_TYPE));
    for (int i = 0; i < results.count && !tl_import_failed(in); i++) {
        if (!(results.at[i] = tl_find_name(in, outputs.at[i]))) continue;
        if (!tl_is_tensor_var(results.at[i]))
            tl_import_refuse(in, "a number inside a vmap depends on the elements of its batch");
        TL_BUILD(builder, "append.t", lists.at[i]->type, lists.at[i], results.at[i]);
    }
    tl_leave_block(builder, &always, 1);
    for (int i = 0; i < results.count; i++) {
        if (!results.at[i]) continue;
        tl_var *joined = TL_BUILD(builder, "tl::join_batch", TL_TENSOR_TYPE, lists.at[i]);
        tl_define_name(in, outputs.at[i],
                       tl_mark_batch(in, joined, level | levels_of(in, results.at[i])));
    }
}

bool tl_import_on_batches(tl_importer *in, const tl_json *node, tl_callee callee) {
    tl_vars tensors = tensor_operands(in, node);
    uint32_t levels = 0;
    for (int i = 0; i < tensors.count; i++) levels |= levels_of(in, tensors.at[i]);
    if (!levels) return false;
    const tl_operator *op = callee.op;
    uint32_t flags = op ? op->row->flags : 0, lowest = levels & -levels;
    tl_var *zero = tl_build_int(&in->builder, 0);
    if (flags & TL_ELEMENTWISE || (op && tensors.count == 1 && only_copies(op))) {
        /* PyTorch too minds the ranks of the items only where two operands promote. */
        convert_at_once(in, node, tensors, callee.form == TL_FORM_PLAIN && tensors.count == 2);
    } else if (op && indexes_by_batches(in, node, op, tensors)) {
        convert_at_once(in, node, (tl_vars){tensors.count - 1, tensors.at + 1}, false);
    } else if (flags & TL_METADATA_ONLY &&
               (op->result_count == 0 || tl_text_is(op->results[0].type, "int"))) {
        convert_for_item(in, node, tensors, lowest, zero);
    } else {
        int first = 0;
        while (!(levels_of(in, tensors.at[first]) & lowest)) first++;
        convert_in_loop(in, node, tensors, lowest,
                        TL_BUILD(&in->builder, "size.int", TL_INT_TYPE, tensors.at[first], zero));
    }
    return true;
}
