/* The graph of cells, and solving it. node_flow.c says what each node adds to it. */
#include "analysis/flow.h"

#include "base/alloc.h"

/* A cell lists this many of the origins that reach it. With more it only counts MANY_ORIGINS, and
 * is taken to alias all that it is connected to. The bound is what keeps solving linear. */
enum { MOST_ORIGINS = 6, MANY_ORIGINS = MOST_ORIGINS + 1 };

typedef struct tl_flow_cell {
    /* Cells that are merged form a tree, whose root stands for them all. After solving, `parent` is
     * that root. */
    int parent;
    int component; /* the same, for cells that are connected by edges in either direction */
    int origins[MOST_ORIGINS];
    uint8_t origin_count;
    uint8_t fate; /* a set of tl_fate */
    bool is_origin;
    bool queued; /* whether the solver has it among the pending cells */
} cell;

enum { FROM, TO };

typedef struct tl_flow_edge {
    int ends[2]; /* the cells, by FROM and TO */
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

/* Building. */

static int merged_root(cell *cells, int c) {
    while (cells[c].parent != c) c = cells[c].parent = cells[cells[c].parent].parent;
    return c;
}

static void add_edge(tl_flow *flow, int from, int to) {
    if (!flow->failed && flow->edge_count < INT32_MAX &&
        tl_grow(&flow->edges, &flow->edge_capacity, flow->edge_count + 1, sizeof(edge)))
        flow->edges[flow->edge_count++] = (edge){.ends = {from, to}};
    else flow->failed = true;
}

/* A store through either of two containers that may be the same shows in both, so what they hold
 * is one cell. Nested containers share it too, which is why depth needs no tracking. */
static void share_held(tl_flow *flow, tl_place a, tl_place b) {
    if (flow->failed || !(a.held_tags & b.held_tags)) return;
    int root = merged_root(flow->cells, held_cell(a));
    flow->cells[merged_root(flow->cells, held_cell(b))].parent = root;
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

void tl_flow_mark(tl_flow *flow, tl_place place, uint32_t fate, uint32_t held_fate) {
    if (flow->failed) return;
    flow->cells[own_cell(place)].fate |= (uint8_t)(fate & fates_for(place.tags));
    flow->cells[held_cell(place)].fate |= (uint8_t)(held_fate & fates_for(place.held_tags));
}

void tl_flow_originate(tl_flow *flow, tl_place place) {
    if (!flow->failed) flow->cells[own_cell(place)].is_origin = true;
}

void tl_flow_originate_held(tl_flow *flow, tl_place place) {
    if (!flow->failed) flow->cells[held_cell(place)].is_origin = true;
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

void tl_flow_take(tl_flow *flow, tl_place container, tl_place item) {
    if (item.tags & container.held_tags) add_edge(flow, held_cell(container), own_cell(item));
    share_held(flow, container, item);
}

tl_place tl_flow_add_outside(tl_flow *flow) {
    tl_place outside = {tl_flow_add_places(flow, 1), TL_REFERENCE_TAGS, TL_REFERENCE_TAGS};
    tl_flow_originate(flow, outside);
    tl_flow_put(flow, outside, outside);
    uint32_t fate = TL_FATE_ESCAPES | TL_FATE_OUTSIDE;
    tl_flow_mark(flow, outside, fate, fate);
    return outside;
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

static int component_root(cell *cells, int c) {
    while (cells[c].component != c) c = cells[c].component = cells[cells[c].component].component;
    return c;
}

/* Gathers what merged cells know in their roots. */
static void collapse_merged_cells(solver *s) {
    cell *cells = s->flow->cells;
    int count = (int)s->flow->cell_count;
    for (int c = 0; c < count; c++) {
        int root = cells[c].parent = merged_root(cells, c);
        cells[root].fate |= cells[c].fate;
        if (cells[c].is_origin) {
            cells[root].origins[0] = root;
            cells[root].origin_count = 1;
        }
        s->first_edge[FROM][c] = s->first_edge[TO][c] = -1;
    }
}

/* Moves the edges to those roots, lists them by each of their ends, and finds the components. */
static void index_edges(solver *s) {
    cell *cells = s->flow->cells;
    int count = (int)s->flow->cell_count;
    for (int e = 0; e < (int)s->flow->edge_count; e++) {
        edge *link = &s->flow->edges[e];
        for (int side = 0; side < 2; side++) {
            int end = link->ends[side] = cells[link->ends[side]].parent;
            link->next[side] = s->first_edge[side][end];
            s->first_edge[side][end] = e;
        }
        int component = component_root(cells, link->ends[FROM]);
        cells[component_root(cells, link->ends[TO])].component = component;
    }
    for (int c = 0; c < count; c++) cells[c].component = component_root(cells, c);
}

tl_status tl_flow_solve(tl_flow *flow, tl_error *err) {
    size_t count = flow->cell_count;
    int *tables = flow->failed ? NULL : tl_calloc(count, 3 * sizeof(int));
    if (!tables) return tl_fail_memory(err);
    solver s = {flow, {tables, tables + count}, tables + 2 * count};
    collapse_merged_cells(&s);
    index_edges(&s);
    /* What befalls a reference befalls its origins, and so all other references to them. */
    propagate(&s, TO, spread_fate);
    propagate(&s, FROM, spread_fate);
    propagate(&s, FROM, spread_origins);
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

static bool lists_its_origins(const cell *c) {
    return c->origin_count > 0 && c->origin_count < MANY_ORIGINS;
}

static bool cells_overlap(const tl_flow *flow, int first, int second, uint32_t common_tags) {
    /* Sharing shows only in what can be written. */
    if (!(fates_for(common_tags) & TL_FATE_WRITTEN)) return false;
    const cell *a = solved(flow, first), *b = solved(flow, second);
    if (a == b || (a->fate & b->fate & TL_FATE_REBOUND)) return true;
    if (!lists_its_origins(a) || !lists_its_origins(b)) return a->component == b->component;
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
