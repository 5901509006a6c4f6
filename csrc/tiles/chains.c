/* Turns a tiling's runs of simple float32 tile ops into chains. */
#include "kernels/chain.h"
#include "tiles/parts.h"

typedef struct chain_form {
    uint8_t links[2]; /* the second takes a third operand */
    uint8_t reversed; /* for when the block holds the second operand */
} chain_form;

static const chain_form forms[TL_PRIMITIVE_COUNT] = {
    [TL_ADD] = {{TL_LINK_ADD}, TL_LINK_ADD},
    [TL_SUB] = {{TL_LINK_SUB}, TL_LINK_SUB_FROM},
    [TL_MUL] = {{TL_LINK_MUL}, TL_LINK_MUL},
    [TL_DIV] = {{TL_LINK_DIV}, TL_LINK_DIV_INTO},
    [TL_MAXIMUM].links = {TL_LINK_MAXIMUM},
    [TL_MINIMUM].links = {TL_LINK_MINIMUM},
    [TL_CLAMP].links = {TL_LINK_MAXIMUM, TL_LINK_MINIMUM},
    [TL_LEAKY_RELU].links = {TL_LINK_LEAKY_RELU},
    [TL_NEG].links = {TL_LINK_NEG},
    [TL_ABS].links = {TL_LINK_ABS},
    [TL_SQUARE].links = {TL_LINK_SQUARE},
    [TL_RECIPROCAL].links = {TL_LINK_RECIPROCAL},
    [TL_RELU].links = {TL_LINK_RELU},
};

static inline bool can_chain(const tl_tiling *tiling, int index) {
    if (index >= tiling->op_count) return false;
    const tl_tile_op *op = &tiling->ops[index];
    bool is_unary = op->primitive != TL_NO_PRIMITIVE && op->arity == 1;
    return (is_unary || forms[op->primitive].links[0] != TL_NO_LINK) &&
           tiling->values[op->out].dtype == TL_FLOAT32;
}

/* The operand of a chained tile op that the tile op before leaves in the block, or -1. */
static inline int operand_in_block(const tl_tiling *tiling, int index) {
    const tl_tile_op *op = &tiling->ops[index];
    if (index == 0 || !op->is_chained || !op[-1].is_chained) return -1;
    if (op->in[0] == op[-1].out) return 0;
    return forms[op->primitive].reversed && op->in[1] == op[-1].out ? 1 : -1;
}

/* Which operand a tile op's own kernel could take as a single element, or 0. */
static inline int single_operand(const tl_tiling *tiling, const tl_tile_op *op) {
    const tl_tiling_value *a = &tiling->values[op->in[0]], *b = &tiling->values[op->in[1]];
    int possible = tl_possible_singles(op->primitive);
    if (tl_dtype_is_complex(a->dtype) || tl_dtype_is_half(a->dtype)) return 0;
    if (b->is_single && (possible & TL_SINGLE_B)) return TL_SINGLE_B;
    return a->is_single ? possible & TL_SINGLE_A : 0;
}

bool tl_mark_chains(tl_tiling *tiling) {
    bool any = false, previous_can = false, can = can_chain(tiling, 0);
    for (int i = 0; i < tiling->op_count; i++) {
        tl_tile_op *op = &tiling->ops[i];
        /* A tile op on its own gains only if it spares the filling of a tile. */
        bool next_can = can_chain(tiling, i + 1), gains = previous_can || next_can;
        int single = single_operand(tiling, op);
        for (int k = 0; k < op->arity; k++)
            gains |= tiling->values[op->in[k]].is_single && single != 1 << k;
        op->is_chained = gains && can;
        previous_can = can;
        can = next_can;
        any |= op->is_chained;
        int in_block = operand_in_block(tiling, i);
        for (int k = 0; k < op->arity; k++) {
            tl_tiling_value *input = &tiling->values[op->in[k]];
            input->is_single &= op->is_chained || single == 1 << k;
            input->needs_memory |= k != in_block;
        }
        /* A chain ends with a store. */
        if (i > 0 && !op->is_chained) tiling->values[op[-1].out].needs_memory = true;
        if (!op->is_chained || i == tiling->op_count - 1)
            tiling->values[op->out].needs_memory = true;
    }
    for (tl_tile_op *op = tiling->ops; op < tiling->ops + tiling->op_count; op++) {
        op->single = (uint8_t)single_operand(tiling, op);
        any |= op->single != 0;
    }
    return any;
}

static tl_link link_to(const tl_tiling *tiling, int kind, uint8_t slot) {
    return (tl_link){(uint8_t)(kind + tiling->values[slot].is_single), slot};
}

static tl_link *add_links(const tl_tiling *tiling, int index, tl_link *link) {
    const tl_tile_op *op = &tiling->ops[index];
    const chain_form *form = &forms[op->primitive];
    int in_block = operand_in_block(tiling, index);
    if (in_block < 0) *link++ = link_to(tiling, TL_LINK_LOAD, op->in[0]);
    if (in_block == 1) *link++ = link_to(tiling, form->reversed, op->in[0]);
    else if (op->arity == 1)
        *link++ = (tl_link){form->links[0] ? form->links[0] : TL_LINK_CALL, op->primitive};
    else
        for (int k = 1; k < op->arity; k++)
            *link++ = link_to(tiling, form->links[k - 1], op->in[k]);
    if (tiling->values[op->out].needs_memory) *link++ = (tl_link){TL_LINK_STORE, op->out};
    return link;
}

void tl_link_chains(tl_tiling *tiling) {
    tl_link *link = tiling->links;
    int kept = 0;
    for (int i = 0; i < tiling->op_count;) {
        tl_tile_op op = tiling->ops[i];
        if (op.is_chained) {
            op.run = tl_chain()->run;
            op.data = link;
            while (i < tiling->op_count && tiling->ops[i].is_chained)
                link = add_links(tiling, i++, link);
            link[-1].kind = TL_LINK_END;
            op.out = link[-1].slot;
        } else {
            i++;
        }
        tiling->ops[kept++] = op;
    }
    tiling->op_count = kept;
}
