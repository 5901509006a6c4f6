/* Lists and tuples. One that is only built to be taken apart or passed to an operator is never
 * made. */
#include "regions/loop/lowering/tensors.h"
#include "regions/loop/rows.h"

/* Those that are never made. */

static bool lower_construction(tl_lowering *state, tl_tag tag) {
    const tl_node *node = state->node;
    if (node->output_count != 1 || state->choices[node->outputs[0]->id].needs_box) return false;
    tl_symbol *sequence = tl_new_items(state, tag, node->input_count);
    for (int i = 0; i < node->input_count; i++) sequence->items[i] = state->args[i];
    return tl_yield_symbol(state, sequence);
}

static bool gets_item(const tl_node *node) {
    return TL_CALLS(node, "aten::__getitem__.t", "aten::select.t", "prim::TupleIndex");
}

static bool gets_length(const tl_node *node) {
    return TL_CALLS(node, "aten::len.t", "aten::len.any");
}

static bool read_items(tl_lowering *state, const tl_symbol *sequence) {
    const tl_node *node = state->node;
    int64_t index;
    if (gets_length(node))
        return tl_yield_number(state, TL_TAG_INT, tl_int_of(state, sequence->count));
    if (gets_item(node) && tl_known_int(state, state->args[1], &index))
        return index >= -sequence->count && index < sequence->count &&
               tl_yield_symbol(state, sequence->items[index < 0 ? index + sequence->count : index]);
    bool unpacks = sequence->tag == TL_TAG_LIST ? TL_CALLS(node, "prim::ListUnpack")
                                                : TL_CALLS(node, "prim::TupleUnpack");
    if (!unpacks || node->output_count != sequence->count) return false;
    for (int i = 0; i < sequence->count; i++)
        tl_define(state, node->outputs[i], sequence->items[i]);
    return true;
}

/* Real lists, which any call may change, so nothing of them is kept in registers. */

static tl_reg load_word(tl_lowering *state, tl_place place) {
    return tl_put_load(state->program, place, TL_INT64, 1);
}

static tl_reg address_of_item(tl_lowering *state, tl_reg list, tl_reg index) {
    tl_reg items = load_word(state, TL_FIELD(list, tl_list, items));
    return tl_put_add_scaled(state->program, items, index, sizeof(tl_value));
}

/* Of the item that the second argument names; TL_NO_REG if that is no number. */
static tl_reg find_item(tl_lowering *state, tl_reg list) {
    tl_reg index = tl_check_index_arg(state, 1, load_word(state, TL_FIELD(list, tl_list, count)));
    return index ? address_of_item(state, list, index) : TL_NO_REG;
}

static bool get_item(tl_lowering *state, tl_reg list) {
    tl_reg item = find_item(state, list);
    return item && tl_yield_value_at(state, item);
}

static void check_changeable(tl_lowering *state, tl_reg list) {
    tl_reg is_frozen =
        tl_put_load(state->program, TL_FIELD(list, tl_list, counted.frozen), TL_UINT8, 1);
    tl_check(state, TL_IF_EQ, is_frozen, tl_int_of(state, 0));
}

static bool set_item(tl_lowering *state, tl_reg list) {
    check_changeable(state, list);
    tl_reg item = find_item(state, list);
    if (item) tl_store_value(state, item, state->args[2]);
    return item && tl_yield_symbol(state, state->args[0]);
}

static void append_boxed(tl_lowering *state, tl_reg list, tl_symbol *item) {
    tl_fail_unless_done(state,
                        tl_call_runtime(state, tl_append_from_box, list, tl_box_for(state, item)));
}

static void append_number(tl_lowering *state, tl_reg list, tl_symbol *number) {
    tl_typed_program *program = state->program;
    int32_t is_full = tl_new_label(program), done = tl_new_label(program);
    tl_reg count = load_word(state, TL_FIELD(list, tl_list, count));
    tl_put_branch(program, TL_IF_NOT_LT, count, load_word(state, TL_FIELD(list, tl_list, capacity)),
                  is_full);
    tl_reg item = address_of_item(state, list, count);
    tl_put_store(program, TL_FIELD(item, tl_value, tag), TL_INT32, 1,
                 tl_int_of(state, number->tag));
    tl_put_store(program, TL_FIELD(item, tl_value, i),
                 number->tag == TL_TAG_FLOAT ? TL_FLOAT64 : TL_INT64, 1, number->reg);
    tl_put_store(program, TL_FIELD(list, tl_list, count), TL_INT64, 1,
                 tl_put_binary(program, TL_TYPED_ADD, count, tl_int_of(state, 1)));
    tl_put_jump(program, done);
    tl_put_label(program, is_full);
    int32_t first = program->ops.count;
    append_boxed(state, list, number);
    tl_mark_rare(program, first);
    tl_put_label(program, done);
}

static bool append_all(tl_lowering *state, tl_reg list, tl_symbol *const *items, int count) {
    check_changeable(state, list);
    for (int i = 0; i < count; i++)
        (items[i]->kind == TL_SYMBOL_NUMBER ? append_number : append_boxed)(state, list, items[i]);
    return tl_yield_symbol(state, state->args[0]);
}

static int64_t add_row(void *list, void *unused, int64_t format) {
    (void)unused;
    return (int64_t)(uintptr_t)tl_add_row(list, format);
}

static void jump_unless_holds(tl_lowering *state, tl_place place, tl_dtype dtype, int64_t expected,
                              int32_t label) {
    tl_put_branch(state->program, TL_IF_NE, tl_put_load(state->program, place, dtype, 1),
                  tl_int_of(state, expected), label);
}

/* As tl_add_row, which is called unless the block is there and has room. */
static tl_reg find_room(tl_lowering *state, tl_reg list, const tl_layout *layout) {
    tl_typed_program *program = state->program;
    int32_t otherwise = tl_new_label(program), done = tl_new_label(program);
    int64_t format = tl_row_format(layout);
    jump_unless_holds(state, TL_FIELD(list, tl_list, counted.frozen), TL_UINT8, false, otherwise);
    jump_unless_holds(state, TL_FIELD(list, tl_list, count), TL_INT64, TL_ROW_HEADER_COUNT,
                      otherwise);
    tl_reg items = load_word(state, TL_FIELD(list, tl_list, items));
#define HEADER(item, member)                                                                       \
    tl_place_at(items, TL_ROW_##item * sizeof(tl_value) + offsetof(tl_value, member))
    jump_unless_holds(state, HEADER(FORMAT, i), TL_INT64, format, otherwise);
    jump_unless_holds(state, HEADER(USED_BYTES, tag), TL_INT32, TL_TAG_INT, otherwise);
    jump_unless_holds(state, HEADER(BLOCK, tag), TL_INT32, TL_TAG_TENSOR, otherwise);
    tl_reg block =
        load_word(state, TL_FIELD(load_word(state, HEADER(BLOCK, tensor)), tl_tensor, storage));
    jump_unless_holds(state, TL_FIELD(block, tl_storage, release), TL_INT64, 0, otherwise);
    jump_unless_holds(state, TL_FIELD(block, tl_storage, access), TL_INT32, TL_WRITABLE, otherwise);
    tl_reg used = load_word(state, HEADER(USED_BYTES, i)),
           room = load_word(state, TL_FIELD(block, tl_storage, bytes));
    tl_reg end = tl_put_binary(program, TL_TYPED_ADD, used,
                               tl_int_of(state, tl_numel(layout) * tl_dtype_size(layout->dtype)));
    tl_put_branch(program, TL_IF_NOT_BELOW, used, room, otherwise);
    tl_put_branch(program, TL_IF_NOT_BELOW, end, room, otherwise);
    tl_put_store(program, HEADER(USED_BYTES, i), TL_INT64, 1, end);
    tl_reg address = tl_put_variable(
        program, tl_put_binary(program, TL_TYPED_ADD,
                               load_word(state, TL_FIELD(block, tl_storage, data)), used));
    tl_put_jump(program, done);
    tl_put_label(program, otherwise);
    int32_t first = program->ops.count;
    tl_put_move(program, address,
                tl_put_call(program, add_row, list, TL_NO_REG, tl_int_of(state, format)));
    tl_check(state, TL_IF_NE, address, tl_int_of(state, 0));
    tl_mark_rare(program, first);
    tl_put_label(program, done);
    return address;
}

static bool append_row(tl_lowering *state, tl_reg list) {
    const tl_symbol *item = state->args[1];
    tl_layout layout;
    if (!tl_is_typed_tensor(item) || !tl_static_layout(state, item, &layout) ||
        !tl_row_format(&layout))
        return false;
    tl_symbol row = *item;
    tl_set_contiguous(&layout);
    tl_set_layout(state, &row, &layout);
    row.place = tl_place_at(find_room(state, list, &layout), 0);
    tl_copy_all(state, &row, item);
    return true;
}

bool tl_lower_sequence(tl_lowering *state) {
    const tl_node *node = state->node;
    if (TL_CALLS(node, "prim::ListConstruct")) return lower_construction(state, TL_TAG_LIST);
    if (TL_CALLS(node, "prim::TupleConstruct")) return lower_construction(state, TL_TAG_TUPLE);
    if (node->input_count == 0) return false;
    const tl_symbol *sequence = state->args[0];
    if (sequence->kind == TL_SYMBOL_ITEMS) return read_items(state, sequence);
    if (sequence->kind != TL_SYMBOL_LIST) return false;
    if (gets_length(node))
        return tl_yield_number(state, TL_TAG_INT,
                               load_word(state, TL_FIELD(sequence->reg, tl_list, count)));
    if (gets_item(node)) return get_item(state, sequence->reg);
    if (TL_CALLS(node, "aten::_set_item.t")) return set_item(state, sequence->reg);
    if (TL_CALLS(node, "tl::append_row")) return append_row(state, sequence->reg);
    if (TL_CALLS(node, "aten::append.t"))
        return append_all(state, sequence->reg, &state->args[1], 1);
    return TL_CALLS(node, "aten::extend.t", "aten::add_.t") &&
           state->args[1]->kind == TL_SYMBOL_ITEMS &&
           append_all(state, sequence->reg, state->args[1]->items, state->args[1]->count);
}
