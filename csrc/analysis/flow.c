#include "analysis/flow.h"

#include <string.h>

#include "base/alloc.h"

/* A cell that more origins reach is taken to alias all that it is connected to. */
enum { MOST_ORIGINS = 6, MANY_ORIGINS = MOST_ORIGINS + 1 };

typedef struct tl_flow_cell {
    int parent;    /* in a union-find of merged cells; after solving, the representative */
    int component; /* the same, for cells that are connected at all */
    int origins[MOST_ORIGINS];
    uint8_t origin_count, fate;
    bool is_origin, queued;
} cell;

typedef struct tl_flow_edge {
    int ends[2]; /* from, to */
    int next[2]; /* the next edge with the same end, or -1 */
} edge;

static int own_cell(tl_place place) { return 2 * place.index; }
static int held_cell(tl_place place) { return 2 * place.index + 1; }

void tl_flow_release(tl_flow *flow) {
    tl_free(flow->cells);
    tl_free(flow->edges);
    *flow = (tl_flow){0};
}

int tl_flow_add_places(tl_flow *flow, int count) {
    size_t first = flow->cell_count, end = first + 2 * (size_t)count;
    if (flow->failed || end > INT32_MAX ||
        !tl_grow(&flow->cells, &flow->cell_capacity, end, sizeof(cell))) {
        flow->failed = true;
        return 0;
    }
    for (size_t c = first; c < end; c++)
        flow->cells[c] = (cell){.parent = (int)c, .component = (int)c};
    flow->cell_count = end;
    return (int)(first / 2);
}

static uint32_t held_tags(const tl_type *type) {
    enum { WIDEST = 32 };
    if (type->kind == TL_TYPE_ANY || type->kind == TL_TYPE_OBJECT || type->count > WIDEST)
        return TL_REFERENCE_TAGS;
    uint32_t tags = 0;
    for (int i = 0; i < type->count; i++)
        tags |=
            type->kind == TL_TYPE_UNION ? held_tags(type->items[i]) : tl_type_tags(type->items[i]);
    return tags & TL_CONTAINER_TAGS ? TL_REFERENCE_TAGS : tags & TL_REFERENCE_TAGS;
}

tl_place tl_place_of(int first, const tl_var *var) {
    tl_place place = {.index = first + var->id};
    if (var->is_constant && !tl_is_counted(var->constant)) return place;
    place.tags = tl_type_tags(var->type) & TL_REFERENCE_TAGS;
    if (place.tags & TL_CONTAINER_TAGS) place.held_tags = held_tags(var->type);
    return place;
}

/* Building. */

static int find(cell *cells, int c) {
    while (cells[c].parent != c) c = cells[c].parent = cells[cells[c].parent].parent;
    return c;
}

static void add_edge(tl_flow *flow, int from, int to) {
    if (!flow->failed && flow->edge_count < INT32_MAX &&
        tl_grow(&flow->edges, &flow->edge_capacity, flow->edge_count + 1, sizeof(edge)))
        flow->edges[flow->edge_count++] = (edge){.ends = {from, to}};
    else flow->failed = true;
}

static void share_held(tl_flow *flow, tl_place a, tl_place b) {
    if (flow->failed || !(a.held_tags & b.held_tags)) return;
    int root = find(flow->cells, held_cell(a));
    flow->cells[find(flow->cells, held_cell(b))].parent = root;
}

static void mark(tl_flow *flow, int c, uint32_t fate) {
    if (!flow->failed) flow->cells[c].fate |= (uint8_t)fate;
}

static void mark_deep(tl_flow *flow, tl_place place, uint32_t fate) {
    mark(flow, own_cell(place), fate);
    mark(flow, held_cell(place), fate);
}

void tl_flow_originate(tl_flow *flow, tl_place place) {
    if (flow->failed) return;
    flow->cells[own_cell(place)].is_origin = true;
}

void tl_flow_pass(tl_flow *flow, tl_place from, tl_place to) {
    if (!(from.tags & to.tags)) return;
    add_edge(flow, own_cell(from), own_cell(to));
    share_held(flow, from, to);
}

void tl_flow_put(tl_flow *flow, tl_place item, tl_place container) {
    if (item.tags & container.held_tags) add_edge(flow, own_cell(item), held_cell(container));
    share_held(flow, container, item);
}

static void take(tl_flow *flow, tl_place container, tl_place item) {
    if (item.tags & container.held_tags) add_edge(flow, held_cell(container), own_cell(item));
    share_held(flow, container, item);
}

tl_place tl_flow_add_outside(tl_flow *flow) {
    tl_place outside = {tl_flow_add_places(flow, 1), TL_REFERENCE_TAGS, TL_REFERENCE_TAGS};
    tl_flow_originate(flow, outside);
    tl_flow_put(flow, outside, outside);
    mark_deep(flow, outside, TL_FATE_ESCAPES | TL_FATE_OUTSIDE);
    return outside;
}

/* The fates that can befall values with these tags. */
static uint32_t fates_for(uint32_t tags) {
    uint32_t fates = 0;
    if (tags & 1U << TL_TAG_TENSOR)
        fates |= TL_FATE_TENSOR_WRITTEN | TL_FATE_RESHAPED | TL_FATE_REBOUND;
    if (tags & (1U << TL_TAG_LIST | 1U << TL_TAG_DICT)) fates |= TL_FATE_ITEMS_WRITTEN;
    if (tags & 1U << TL_TAG_OBJECT) fates |= TL_FATE_FIELDS_WRITTEN;
    if (fates) fates |= TL_FATE_ESCAPES | TL_FATE_OUTSIDE;
    return tags ? fates | TL_FATE_IDENTIFIED : 0;
}

bool tl_writes_through(const tl_node *node, int i) {
    const tl_operator *op = node->callee.op;
    return i >= op->arg_count || !op->args[i].is_written || op->args[i].items_are_written;
}

static void add_write(tl_flow *flow, int first, const tl_node *node, int i) {
    tl_place written = tl_place_of(first, tl_input(node, i));
    uint32_t fate = TL_FATE_WRITTEN | (tl_node_reshapes(node) ? TL_FATE_RESHAPED : 0);
    mark(flow, own_cell(written), fate & fates_for(written.tags));
    if (tl_writes_through(node, i))
        mark(flow, held_cell(written), fate & fates_for(written.held_tags));
    bool may_rebind =
        tl_node_has_flag(node, TL_RESHAPES) && strstr(node->callee.op->name, "::set_");
    for (int other = 0; other < node->input_count; other++) {
        if (other == i) continue;
        tl_place stored = tl_place_of(first, tl_input(node, other));
        tl_flow_put(flow, stored, written);
        if (may_rebind && (stored.tags & 1U << TL_TAG_TENSOR)) {
            mark(flow, own_cell(stored), fates_for(stored.tags));
            mark(flow, own_cell(written), fates_for(stored.tags));
        }
    }
}

static bool is_keyed_by_tensors(const tl_var *var) {
    return var->type->kind == TL_TYPE_DICT && var->type->count > 0 &&
           (tl_type_tags(var->type->items[0]) & 1U << TL_TAG_TENSOR);
}

static bool sees_identity(const tl_node *node) {
    const char *name = node->callee.op->name;
    if (strcmp(name, "aten::__is__") == 0 || strcmp(name, "aten::__isnot__") == 0) {
        for (int i = 0; i < node->input_count; i++)
            if (tl_is_constant_of(tl_input(node, i), TL_TAG_NONE)) return false;
        return true;
    }
    return strcmp(name, "prim::id") == 0 || strcmp(name, "aten::is_set_to") == 0 ||
           strcmp(name, "aten::hash") == 0 ||
           (node->input_count > 0 && is_keyed_by_tensors(tl_input(node, 0))) ||
           (node->output_count > 0 && is_keyed_by_tensors(node->outputs[0]));
}

static bool makes_new_list(const tl_node *node, int output) {
    const tl_operator *op = node->callee.op;
    if (output >= op->result_count || op->written_args) return false;
    return op->results[output].tags == 1U << TL_TAG_LIST && !op->results[output].alias_set;
}

static void add_output(tl_flow *flow, int first, const tl_node *node, int output) {
    tl_place result = tl_place_of(first, node->outputs[output]);
    if (!result.tags) return;
    /* What may be a view or a copy counts as a view, which keeps the sets of origins small. */
    bool derived = false, derived_items = false, is_new = makes_new_list(node, output);
    for (int i = 0; i < node->input_count; i++) {
        tl_place input = tl_place_of(first, tl_input(node, i));
        if (!input.tags || !tl_output_may_share(node, output, i)) continue;
        tl_flow_put(flow, input, result);
        derived_items |= ((input.tags | input.held_tags) & result.held_tags) != 0;
        if (is_new) continue;
        tl_flow_pass(flow, input, result);
        take(flow, input, result);
        derived |=
            tl_type_tags(tl_input(node, i)->type) == result.tags || (input.held_tags & result.tags);
    }
    if (!derived || result.tags != 1U << TL_TAG_TENSOR) tl_flow_originate(flow, result);
    if (!derived_items && result.held_tags && !flow->failed)
        flow->cells[held_cell(result)].is_origin = true;
}

static void add_call(tl_flow *flow, int first, const tl_node *node) {
    bool identifies = sees_identity(node);
    for (int i = 0; i < node->input_count; i++) {
        tl_place input = tl_place_of(first, tl_input(node, i));
        if (!input.tags) continue;
        if (identifies) mark_deep(flow, input, TL_FATE_IDENTIFIED);
        if (tl_node_writes(node, i)) add_write(flow, first, node, i);
    }
    for (int output = 0; output < node->output_count; output++)
        add_output(flow, first, node, output);
}

static void pass_var(tl_flow *flow, int first, const tl_var *from, const tl_var *to) {
    tl_flow_pass(flow, tl_place_of(first, from), tl_place_of(first, to));
}

void tl_flow_add_node(tl_flow *flow, int first, const tl_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        tl_place input = tl_place_of(first, tl_input(node, i));
        if (!tl_input(node, i)->is_constant || flow->failed) continue;
        flow->cells[own_cell(input)].is_origin = flow->cells[held_cell(input)].is_origin = true;
    }
    if (node->kind == TL_NODE_CALL) add_call(flow, first, node);
    if (node->kind == TL_NODE_YIELD && !node->block->owner)
        mark_deep(flow, tl_place_of(first, tl_input(node, 0)), TL_FATE_ESCAPES);
    for (int b = 0; b < node->block_count; b++) {
        const tl_block *block = node->blocks[b];
        for (int i = 0; i < node->output_count; i++) {
            if (node->kind == TL_NODE_LOOP) {
                const tl_var *carried = block->parameters[i + 1];
                pass_var(flow, first, tl_input(node, i + 2), carried);
                pass_var(flow, first, tl_input(block->yield, i + 1), carried);
                pass_var(flow, first, carried, node->outputs[i]);
            } else {
                pass_var(flow, first, tl_input(block->yield, i), node->outputs[i]);
            }
        }
    }
}

/* Solving. */

static bool has_origin(const cell *c, int origin) {
    for (int i = 0; i < c->origin_count; i++)
        if (c->origins[i] == origin) return true;
    return false;
}

/* These return whether `to` changed, which it can do only a few times. */
static bool spread_fate(const cell *from, cell *to) {
    bool changes = (from->fate & ~to->fate) != 0;
    to->fate |= from->fate;
    return changes;
}

static bool spread_origins(const cell *from, cell *to) {
    int before = to->origin_count;
    if (from->origin_count == MANY_ORIGINS) to->origin_count = MANY_ORIGINS;
    for (int i = 0; to->origin_count != MANY_ORIGINS && i < from->origin_count; i++) {
        if (has_origin(to, from->origins[i])) continue;
        if (to->origin_count < MOST_ORIGINS) to->origins[to->origin_count] = from->origins[i];
        to->origin_count++;
    }
    return to->origin_count != before;
}

typedef struct solver {
    tl_flow *flow;
    int *first_edge[2]; /* of each cell, as that end */
    int *pending;
} solver;

/* Carries something from end `side` of each edge to the other, until nothing changes. */
static void propagate(solver *s, int side, bool (*spread)(const cell *, cell *)) {
    cell *cells = s->flow->cells;
    size_t count = 0;
    for (size_t c = s->flow->cell_count; c-- > 0;) {
        cells[c].queued = s->first_edge[side][c] >= 0;
        if (cells[c].queued) s->pending[count++] = (int)c;
    }
    while (count > 0) {
        int from = s->pending[--count];
        cells[from].queued = false;
        for (int e = s->first_edge[side][from]; e >= 0; e = s->flow->edges[e].next[side]) {
            int to = s->flow->edges[e].ends[!side];
            if (!spread(&cells[from], &cells[to]) || cells[to].queued) continue;
            cells[to].queued = true;
            s->pending[count++] = to;
        }
    }
}

static int find_component(cell *cells, int c) {
    while (cells[c].component != c) c = cells[c].component = cells[cells[c].component].component;
    return c;
}

static void link_representatives(solver *s) {
    cell *cells = s->flow->cells;
    int count = (int)s->flow->cell_count;
    for (int c = 0; c < count; c++) {
        int root = cells[c].parent = find(cells, c);
        cells[root].fate |= cells[c].fate;
        if (cells[c].is_origin) {
            cells[root].origins[0] = root;
            cells[root].origin_count = 1;
        }
        s->first_edge[0][c] = s->first_edge[1][c] = -1;
    }
    for (int e = 0; e < (int)s->flow->edge_count; e++) {
        edge *link = &s->flow->edges[e];
        for (int side = 0; side < 2; side++) {
            int end = link->ends[side] = cells[link->ends[side]].parent;
            link->next[side] = s->first_edge[side][end];
            s->first_edge[side][end] = e;
        }
        int component = find_component(cells, link->ends[0]);
        cells[find_component(cells, link->ends[1])].component = component;
    }
    for (int c = 0; c < count; c++) cells[c].component = find_component(cells, c);
}

tl_status tl_flow_solve(tl_flow *flow, tl_error *err) {
    size_t count = flow->cell_count;
    int *tables = flow->failed ? NULL : tl_calloc(count, 3 * sizeof(int));
    if (!tables) return tl_fail_memory(err);
    solver s = {flow, {tables, tables + count}, tables + 2 * count};
    link_representatives(&s);
    /* What befalls a reference befalls its origins, and so all other references to them. */
    propagate(&s, 1, spread_fate);
    propagate(&s, 0, spread_fate);
    propagate(&s, 0, spread_origins);
    tl_free(tables);
    return TL_OK;
}

static const cell *solved(const tl_flow *flow, int c) {
    return &flow->cells[flow->cells[c].parent];
}

uint32_t tl_flow_fate(const tl_flow *flow, tl_place place) {
    return solved(flow, own_cell(place))->fate & fates_for(place.tags);
}

uint32_t tl_flow_held_fate(const tl_flow *flow, tl_place place) {
    return solved(flow, held_cell(place))->fate & fates_for(place.held_tags);
}

static bool cells_overlap(const tl_flow *flow, int first, int second, uint32_t common_tags) {
    if (!(fates_for(common_tags) & TL_FATE_WRITTEN)) return false;
    const cell *a = solved(flow, first), *b = solved(flow, second);
    if (a == b || (a->fate & b->fate & TL_FATE_REBOUND)) return true;
    if (a->origin_count % MANY_ORIGINS == 0 || b->origin_count % MANY_ORIGINS == 0)
        return a->component == b->component;
    for (int i = 0; i < a->origin_count; i++)
        if (has_origin(b, a->origins[i])) return true;
    return false;
}

bool tl_flow_may_reach(const tl_flow *flow, tl_place a, bool deep, tl_place b) {
    if (cells_overlap(flow, own_cell(a), own_cell(b), a.tags & b.tags) ||
        cells_overlap(flow, own_cell(a), held_cell(b), a.tags & b.held_tags))
        return true;
    return deep && (cells_overlap(flow, held_cell(a), own_cell(b), a.held_tags & b.tags) ||
                    cells_overlap(flow, held_cell(a), held_cell(b), a.held_tags & b.held_tags));
}
