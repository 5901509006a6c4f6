/* Turns a loop's runs of simple float32 steps into chains. */
#include "kernels/chain.h"
#include "tiles/loop_plan.h"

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

static bool can_chain(const tl_loop *loop, int index) {
    if (index < 0 || index >= loop->step_count) return false;
    const tl_step *step = &loop->steps[index];
    bool is_unary = step->primitive != TL_NO_PRIMITIVE && step->arity == 1;
    return (is_unary || forms[step->primitive].links[0] != TL_NO_LINK) &&
           loop->values[step->out].dtype == TL_FLOAT32;
}

/* The operand of a chained step that the step before leaves in the block, or -1. */
static int operand_in_block(const tl_loop *loop, int index) {
    const tl_step *step = &loop->steps[index];
    if (index == 0 || !step->is_chained || !step[-1].is_chained) return -1;
    if (step->in[0] == step[-1].out) return 0;
    return forms[step->primitive].reversed && step->in[1] == step[-1].out ? 1 : -1;
}

bool tl_mark_chains(tl_loop *loop) {
    bool any = false;
    for (int i = 0; i < loop->step_count; i++) {
        tl_step *step = &loop->steps[i];
        /* A step on its own gains only if it spares the filling of a tile. */
        bool gains = can_chain(loop, i - 1) || can_chain(loop, i + 1);
        for (int k = 0; k < step->arity; k++) gains |= loop->values[step->in[k]].is_single;
        step->is_chained = gains && can_chain(loop, i);
        any |= step->is_chained;
        int in_block = operand_in_block(loop, i);
        for (int k = 0; k < step->arity; k++) {
            tl_loop_value *input = &loop->values[step->in[k]];
            input->is_single &= step->is_chained;
            input->needs_memory |= k != in_block;
        }
        /* A chain ends with a store. */
        if (i > 0 && !step->is_chained) loop->values[step[-1].out].needs_memory = true;
        if (!step->is_chained || i == loop->step_count - 1)
            loop->values[step->out].needs_memory = true;
    }
    return any;
}

static tl_link link_to(const tl_loop *loop, int kind, uint8_t slot) {
    return (tl_link){(uint8_t)(kind + loop->values[slot].is_single), slot};
}

static tl_link *add_links(const tl_loop *loop, int index, tl_link *link) {
    const tl_step *step = &loop->steps[index];
    const chain_form *form = &forms[step->primitive];
    int in_block = operand_in_block(loop, index);
    if (in_block < 0) *link++ = link_to(loop, TL_LINK_LOAD, step->in[0]);
    if (in_block == 1) *link++ = link_to(loop, form->reversed, step->in[0]);
    else if (step->arity == 1)
        *link++ = (tl_link){form->links[0] ? form->links[0] : TL_LINK_CALL, step->primitive};
    else
        for (int k = 1; k < step->arity; k++)
            *link++ = link_to(loop, form->links[k - 1], step->in[k]);
    if (loop->values[step->out].needs_memory) *link++ = (tl_link){TL_LINK_STORE, step->out};
    return link;
}

void tl_link_chains(tl_loop *loop) {
    tl_link *link = loop->links;
    int kept = 0;
    for (int i = 0; i < loop->step_count;) {
        tl_step step = loop->steps[i];
        if (step.is_chained) {
            step.run = tl_chain()->run;
            step.data = link;
            while (i < loop->step_count && loop->steps[i].is_chained)
                link = add_links(loop, i++, link);
            link[-1].kind = TL_LINK_END;
            step.out = link[-1].slot;
        } else {
            i++;
        }
        loop->steps[kept++] = step;
    }
    loop->step_count = kept;
}
