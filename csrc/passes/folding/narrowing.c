#include "passes/folding/narrowing.h"

#include <stdlib.h>

#include "analysis/operator_facts.h"
#include "base/alloc.h"
#include "ir/rewrite.h"
#include "ops/products/operand.h"
#include "ops/products/weights.h"
#include "passes/folding/catalogue.h"
#include "passes/pipeline.h"
#include "values/mapping.h"
#include "values/walk.h"

/* Narrow weights in graphs. */

int64_t tl_constant_weights(const tl_node *node, int i, const tl_value **values) {
    const tl_var *var = tl_input(node, i);
    if (i >= 32 || !(tl_facts_of(node).weights >> i & 1)) return 0;
    *values = &var->constant;
    if (!tl_is_constant_of(var, TL_TAG_LIST)) return var->is_constant;
    *values = var->constant.list->items;
    return var->constant.list->count;
}

bool tl_takes_narrow_weights(const tl_node *node, bool *transposed) {
    tl_role role = tl_role_of(node);
    *transposed = role == TL_ROLE_PRODUCT || role == TL_ROLE_SUM_OF_PRODUCT;
    if (!tl_weight_of(node) || node->callee.form != TL_FORM_PLAIN) return false;
    return role != TL_ROLE_SUM_OF_PRODUCT || (tl_is_constant_number(tl_input(node, 3), 1) &&
                                              tl_is_constant_number(tl_input(node, 4), 1));
}

static bool read_constants(const tl_node *call, tl_value *args) {
    for (int i = 0; i < TL_NARROW_ARGS; i++) {
        if (!tl_input(call, i)->is_constant) return false;
        args[i] = tl_input(call, i)->constant;
    }
    return true;
}

bool tl_read_narrow_inputs(const tl_node *call, tl_narrow_weight *weight) {
    tl_value args[TL_NARROW_ARGS];
    tl_error ignored;
    return read_constants(call, args) && tl_read_narrow_weight(args, weight, &ignored) == TL_OK;
}

tl_status tl_check_narrow_weights(const tl_module *module, tl_error *err) {
    for (int m = 0; m < module->method_count; m++) {
        TL_EACH_NODE(node, module->methods[m].graph->body) {
            tl_value args[TL_NARROW_ARGS];
            tl_narrow_weight weight;
            if (!TL_CALLS(node, "tl::widen", "tl::narrow_embedding") || !read_constants(node, args))
                continue;
            TL_TRY(tl_read_narrow_weight(args, &weight, err));
            TL_TRY(tl_check_narrow_scales(&weight, err));
        }
    }
    return TL_OK;
}

/* Takes `value`. */
static tl_var *constant_of(tl_pass_context *context, tl_status made, tl_value value,
                           const tl_type *type) {
    tl_var *var = made == TL_OK ? tl_new_constant(context, value, type) : NULL;
    tl_release(value);
    return tl_allocated(context, var);
}

static void make_inputs(tl_pass_context *context, const tl_narrow_weight *weight, tl_var **inputs) {
    static const tl_type an_int = {.kind = TL_TYPE_INT}, *const items[] = {&an_int};
    static const tl_type ints = {.kind = TL_TYPE_LIST, .count = 1, .items = items};
    const char *name = tl_packing_name(weight->strips.packing);
    tl_value text = tl_none(), size = tl_none();
    tl_status made = tl_string_new(name, (int64_t)strlen(name), &text, context->err);
    inputs[TL_NARROW_PACKING] = constant_of(context, made, text, NULL);
    made = tl_list_new(weight->layout.rank, &size, context->err);
    for (int d = 0; made == TL_OK && d < weight->layout.rank; d++)
        size.list->items[d] = tl_int(weight->layout.sizes[d]);
    inputs[TL_NARROW_SIZE] = constant_of(context, made, size, &ints);
    inputs[TL_NARROW_STRIPS] = tl_new_constant(context, tl_tensor_value(weight->bytes), NULL);
    inputs[TL_NARROW_TRANSPOSED] = tl_new_bool(context, weight->transposed);
    inputs[TL_NARROW_DTYPE] = tl_new_int(context, weight->layout.dtype);
}

tl_var *tl_new_widening(tl_pass_context *context, tl_node *position,
                        const tl_narrow_weight *weight) {
    tl_var *inputs[TL_NARROW_ARGS];
    make_inputs(context, weight, inputs);
    return tl_new_call(context, position, "tl::widen", tl_simple_type(TL_TYPE_TENSOR), inputs,
                       TL_NARROW_ARGS);
}

/* Finding the weights. Uses that see the same elements in the same way share a matrix. */

typedef struct matrix {
    tl_weight_source source;
    const tl_storage *storage;
    bool is_looked_up, is_multiplied;
    tl_packing packing;
    tl_tensor *bytes;       /* owned; NULL if it stays as it is */
    const char *reason;     /* for staying */
    struct matrix *earlier; /* the last one that was narrowed in the same storage */
} matrix;

typedef struct narrower {
    tl_pass_context context;
    tl_packing packing;
    tl_arena arena;
    tl_map by_view, by_storage;
    matrix **matrices;
    size_t count, capacity;
} narrower;

static bool is_weight(const tl_node *node, tl_value value) {
    if (!tl_is_tensor(value)) return false;
    const tl_layout *layout = &value.tensor->layout;
    bool has_rank = tl_role_of(node) == TL_ROLE_CONVOLUTION ? layout->rank > 2 : layout->rank == 2;
    /* Those operators would have to widen a float64 weight on every call. */
    bool is_slower = layout->dtype == TL_FLOAT64 && tl_has_trait(node, TL_READS_PACKED_WEIGHTS);
    return has_rank && !is_slower && tl_dtype_is_float(layout->dtype) && tl_numel(layout) > 0;
}

/* NULL means no memory. */
static matrix *matrix_of(narrower *n, const tl_tensor *tensor, bool transposed) {
    tl_weight_source source = {tensor->layout, tensor->data, 1};
    if (transposed) tl_transpose_matrices(&source.layout);
    tl_text key = {0};
    tl_text_append(&key, (const void *)&source.data, sizeof source.data);
    tl_append_layout(&key, &source.layout);
    void **slot = key.failed ? NULL : tl_map_slot(&n->by_view, &n->arena, key.bytes, key.length);
    tl_text_release(&key);
    if (!slot || *slot) return slot ? *slot : NULL;
    matrix *found = TL_ARENA_NEW(&n->arena, matrix, 1);
    if (!found || !tl_grow((void *)&n->matrices, &n->capacity, n->count + 1, sizeof(void *)))
        return NULL;
    *found = (matrix){.source = source, .storage = tensor->storage};
    return *slot = n->matrices[n->count++] = found;
}

static tl_status find_matrices(narrower *n, tl_node *node, bool transposed) {
    const tl_value *values = NULL;
    for (int i = 0; i < node->input_count; i++)
        for (int64_t j = tl_constant_weights(node, i, &values); j-- > 0;) {
            if (!is_weight(node, values[j])) continue;
            matrix *found = matrix_of(n, values[j].tensor, transposed);
            if (!found) return tl_fail_memory(n->context.err);
            if (tl_role_of(node) == TL_ROLE_EMBEDDING) found->is_looked_up = true;
            else found->is_multiplied = true;
        }
    return TL_OK;
}

/* Narrowing them. */

static int64_t depth_of(const matrix *m) {
    return tl_size_product(&m->source.layout, 1, m->source.layout.rank);
}

static tl_layout layout_of_strips(const matrix *m) {
    int64_t bytes = tl_strip_bytes(m->packing, depth_of(m));
    return (tl_layout){TL_UINT8, 2, {tl_strip_count(m->source.layout.sizes[0]), bytes}, {bytes, 1}};
}

/* If `part` is some rows of `whole` that start a pair of strips, the first of them; otherwise -1.
 * An attention layer, for one, has branches that take its weight whole and in thirds. */
static int64_t first_row_in(const matrix *whole, const matrix *part) {
    tl_layout all = whole->source.layout;
    int64_t stride = all.strides[0] * tl_dtype_size(all.dtype), rows = all.sizes[0];
    int64_t offset = part->source.data - whole->source.data;
    all.sizes[0] = part->source.layout.sizes[0];
    bool fits = tl_same_layout(&all, &part->source.layout) && stride > 0 && offset >= 0 &&
                offset % (stride * 2 * TL_STRIP_WIDTH) == 0 &&
                offset / stride + all.sizes[0] <= rows && whole->packing == part->packing;
    return fits ? offset / stride : -1;
}

static tl_status share_strips(matrix *part, tl_error *err) {
    enum { FARTHEST = 256 };
    int tried = 0;
    for (const matrix *whole = part->earlier; whole && tried++ < FARTHEST; whole = whole->earlier) {
        int64_t row = first_row_in(whole, part);
        if (row < 0) continue;
        tl_layout layout = layout_of_strips(part);
        int64_t offset = tl_storage_offset(whole->bytes) + row / TL_STRIP_WIDTH * layout.sizes[1];
        return tl_tensor_over(whole->bytes->storage, offset, &layout, &part->bytes, err);
    }
    return TL_OK;
}

static tl_status fill_strips(matrix *m, tl_error *err) {
    tl_layout layout = layout_of_strips(m);
    tl_narrowing outcome;
    TL_TRY(tl_tensor_new(&layout, &m->bytes, err));
    TL_TRY(tl_pack_as(m->packing, &m->source, TL_NARROWED_ROUGHLY, m->bytes->data, &outcome, err));
    tl_evict_storage(m->storage);
    if (outcome <= TL_NARROWED_ROUGHLY) return TL_OK;
    tl_tensor_release(m->bytes);
    m->bytes = NULL;
    m->reason = outcome == TL_NOT_FINITE ? "it holds an infinity or a NaN"
                                         : "it holds a number beyond the range of the narrow width";
    return TL_OK;
}

static bool is_worth_narrowing(const matrix *m) {
    enum { FEWEST_WEIGHTS = 1024 };
    int64_t count = tl_numel(&m->source.layout), low, high;
    /* An expanded tensor takes less memory than its sizes say. */
    if (count < FEWEST_WEIGHTS || !tl_byte_extent(&m->source.layout, &low, &high) ||
        count > high - low || (tl_is_integer_packing(m->packing) && depth_of(m) < TL_GROUP_DEPTH))
        return false;
    tl_layout strips = layout_of_strips(m);
    return tl_numel(&strips) < TL_MIN(count * tl_dtype_size(m->source.layout.dtype), high - low);
}

static tl_status narrow_matrix(narrower *n, matrix *m) {
    /* A table that is also a language model's last layer decides too much for four bits. */
    bool is_tied = m->is_looked_up && m->is_multiplied;
    m->packing = n->packing == TL_PACKED_INT4 && is_tied ? TL_PACKED_INT8 : n->packing;
    if (!is_worth_narrowing(m)) {
        m->reason = "there is little or no memory to save";
        return TL_OK;
    }
    void **last = tl_map_slot(&n->by_storage, &n->arena, (void *)&m->storage, sizeof(void *));
    if (!last) return tl_fail_memory(n->context.err);
    m->earlier = *last;
    TL_TRY(share_strips(m, n->context.err));
    if (!m->bytes) TL_TRY(fill_strips(m, n->context.err));
    if (m->bytes) *last = m;
    return TL_OK;
}

static int larger_first(const void *a, const void *b) {
    int64_t first = tl_numel(&(*(matrix *const *)a)->source.layout);
    int64_t second = tl_numel(&(*(matrix *const *)b)->source.layout);
    return (first < second) - (first > second);
}

/* Rewriting their uses. */

/* False if the value stays as it is. */
static bool narrow_form_of(narrower *n, const tl_node *node, tl_value value, bool transposed,
                           tl_narrow_weight *weight) {
    if (!is_weight(node, value)) return false;
    const matrix *m = tl_allocated(&n->context, matrix_of(n, value.tensor, transposed));
    if (!m) return false;
    const char *name = node->callee.op->name;
    if (!m->bytes) {
        tl_pass_note(&n->context, node, "a weight of %s stays %s, as %s", name,
                     tl_dtype_name(m->source.layout.dtype), m->reason);
        return false;
    }
    tl_pass_note(&n->context, node, "a weight of %s is %s%s", name, tl_packing_name(m->packing),
                 m->packing == n->packing ? "" : ", as an embedding and a product share it");
    *weight =
        (tl_narrow_weight){m->bytes, {.packing = m->packing}, value.tensor->layout, transposed};
    return true;
}

static void rewrite_list(narrower *n, tl_node *node, int i, bool transposed) {
    tl_pass_context *context = &n->context;
    const tl_var *old = tl_input(node, i);
    const tl_list *items = old->constant.list;
    tl_var **inputs = tl_allocated(context, TL_ARENA_NEW(&n->arena, tl_var *, items->count));
    bool has_changed = false;
    for (int64_t j = 0; inputs && j < items->count; j++) {
        tl_narrow_weight weight;
        if (!tl_is_tensor(items->items[j])) return;
        bool is_narrow = narrow_form_of(n, node, items->items[j], transposed, &weight);
        inputs[j] = is_narrow ? tl_new_widening(context, node, &weight)
                              : tl_new_constant(context, items->items[j], NULL);
        has_changed |= is_narrow;
    }
    tl_var *list = has_changed ? tl_new_call(context, node, "prim::ListConstruct", old->type,
                                             inputs, (int)items->count)
                               : NULL;
    if (list) tl_set_input(node, i, list);
}

static void rewrite_input(narrower *n, tl_node *node, int i, bool transposed) {
    tl_narrow_weight weight;
    if (!narrow_form_of(n, node, tl_input(node, i)->constant, transposed, &weight)) return;
    if (tl_role_of(node) == TL_ROLE_EMBEDDING) {
        tl_var *inputs[TL_NARROW_ARGS + 1] = {[TL_NARROW_ARGS] = tl_input(node, 1)};
        make_inputs(&n->context, &weight, inputs);
        tl_retarget(&n->context, node, "tl::narrow_embedding", inputs, TL_NARROW_ARGS + 1);
        return;
    }
    tl_var *widened = tl_new_widening(&n->context, node, &weight);
    if (widened) tl_set_input(node, i, widened);
}

static tl_status rewrite_node(narrower *n, tl_node *node, bool transposed) {
    const tl_value *values;
    for (int i = 0; i < node->input_count; i++) {
        if (tl_constant_weights(node, i, &values) == 0) continue;
        if (tl_is_constant_of(tl_input(node, i), TL_TAG_LIST)) rewrite_list(n, node, i, transposed);
        else rewrite_input(n, node, i, transposed);
    }
    return n->context.out_of_memory ? tl_fail_memory(n->context.err) : TL_OK;
}

static tl_status visit_layers(narrower *n, tl_text *reports,
                              tl_status (*visit)(narrower *, tl_node *, bool transposed)) {
    for (int m = 0; m < n->context.module->method_count; m++) {
        n->context.graph = n->context.module->methods[m].graph;
        n->context.report = &reports[m];
        TL_EACH_NODE(node, n->context.graph->body) {
            bool transposed;
            if (tl_takes_narrow_weights(node, &transposed)) TL_TRY(visit(n, node, transposed));
        }
    }
    return TL_OK;
}

/* A question that reads no element can be asked of one zero, expanded. */
static tl_status answer_from_shape(narrower *n, tl_node *node, const tl_dict *narrowed) {
    if (!(tl_asks_for_shape(node) || TL_CALLS(node, "prim::requires_grad", "aten::is_leaf")) ||
        !tl_is_constant_of(tl_input(node, 0), TL_TAG_TENSOR))
        return TL_OK;
    const tl_tensor *wide = tl_input(node, 0)->constant.tensor;
    if (!tl_dict_find(narrowed, tl_address_key(wide->storage))) return TL_OK;
    tl_layout layout = wide->layout;
    memset(layout.strides, 0, sizeof layout.strides);
    tl_tensor *shape;
    TL_TRY(tl_tensor_new(&layout, &shape, n->context.err));
    memset(shape->data, 0, (size_t)shape->storage->bytes);
    shape->requires_grad = wide->requires_grad;
    tl_var *var = constant_of(&n->context, TL_OK, tl_tensor_value(shape), NULL);
    if (!var) return tl_fail_memory(n->context.err);
    tl_set_input(node, 0, var);
    return TL_OK;
}

/* The graphs and the catalogue are all that hold the wide weights. */
static tl_status let_go_of_sources(narrower *n, tl_dict *narrowed) {
    tl_module *module = n->context.module;
    for (size_t i = 0; i < n->count; i++)
        if (n->matrices[i]->bytes)
            TL_TRY(tl_dict_set(narrowed, tl_address_key(n->matrices[i]->storage), tl_none(),
                               n->context.err));
    for (int m = 0; m < module->method_count; m++) {
        n->context.graph = module->methods[m].graph;
        TL_EACH_NODE(node, n->context.graph->body) TL_TRY(answer_from_shape(n, node, narrowed));
        TL_TRY(tl_compact_method(&module->methods[m], n->context.err));
    }
    return tl_trim_catalogue(module, narrowed, n->context.err);
}

static tl_status narrow_module(narrower *n, tl_text *reports) {
    TL_TRY(visit_layers(n, reports, find_matrices));
    if (n->count == 0) return TL_OK;
    qsort((void *)n->matrices, n->count, sizeof(void *), larger_first);
    for (size_t i = 0; i < n->count; i++) TL_TRY(narrow_matrix(n, n->matrices[i]));
    TL_TRY(visit_layers(n, reports, rewrite_node));
    tl_value narrowed;
    TL_TRY(tl_dict_new(&narrowed, n->context.err));
    tl_status status = let_go_of_sources(n, narrowed.dict);
    tl_release(narrowed);
    return status;
}

tl_status tl_narrow_weights(tl_module *module, tl_packing packing, tl_text *reports,
                            tl_error *err) {
    narrower n = {{.module = module, .err = err, .pass_name = "weights"}, .packing = packing};
    tl_status status = narrow_module(&n, reports);
    for (size_t i = 0; i < n.count; i++) tl_tensor_release(n.matrices[i]->bytes);
    tl_free((void *)n.matrices);
    tl_arena_release(&n.arena);
    return status;
}
