#include "ops/reduction/reduce.h"

#include "base/threads.h"
#include "kernels/folds.h"
#include "kernels/move.h"
#include "values/copy.h"

enum {
    CHUNK = 1 << 15,    /* the elements worth a thread, and the longest piece that is folded */
    BUFFER = 512,       /* elements converted at a time */
    FEW_LINES = 16,     /* with fewer, threads share each long line */
    TILE = 16,          /* strided lines that advance together, to share cache lines */
    FEWEST_COLUMNS = 2, /* a single column is better gathered */
    COLUMN_GRAIN = 64,
    LONGEST_TRANSPOSED = 24,     /* rows that are better copied into columns, if there are enough */
    LONGEST_TRANSPOSED_RUN = 64, /* the same for lines in several runs */
    FEWEST_TRANSPOSED = 16,
    MOST_SCATTERED = 256, /* results that are staged at a time */
    BETWEEN_POLLS = 64 * CHUNK,
};

enum { INPUT, FIRST_RESULT, SECOND_RESULT, OPERAND_COUNT };

double tl_sum_terms(tl_term term, tl_dtype dtype, const void *elements, int64_t count,
                    double parameter) {
    if (dtype == TL_FLOAT64) return tl_fold()->sum_terms(term, elements, count, parameter);
    double sum;
    tl_rows()->sums(term, &(tl_row_block){elements, count, 0, 1}, &sum);
    return sum;
}

void tl_sum_column_terms(tl_term term, tl_dtype dtype, const tl_column_block *block,
                         double parameter, double *sums) {
    if (dtype == TL_FLOAT64) tl_fold()->sum_column_terms(term, block, parameter, sums);
    else tl_columns()->sums(term, block, NULL, sums);
}

void tl_add_partials(const tl_reduction *reduction, tl_partial *partial, const tl_partial *next) {
    (void)reduction;
    partial->real += next->real;
    partial->imag += next->imag;
    partial->integer = tl_wrapping_add(partial->integer, next->integer);
}

static void append(const tl_reduction *reduction, tl_partial *partial, const tl_partial *next) {
    if (partial->count == 0) {
        *partial = *next;
        return;
    }
    reduction->request.reducer->merge(reduction, partial, next);
    partial->count += next->count;
}

static void convert(tl_dtype to_dtype, void *to, tl_dtype from_dtype, const char *from,
                    int64_t step, int64_t count) {
    if (step == tl_dtype_size(from_dtype)) {
        tl_caster()->run(to, to_dtype, from, from_dtype, count);
        return;
    }
    tl_layout source, target;
    tl_contiguous_layout(&target, to_dtype, 1, &count);
    tl_contiguous_layout(&source, from_dtype, 1, &count);
    source.strides[0] = step / tl_dtype_size(from_dtype);
    tl_copy_elements(&target, to, &source, from);
}

/* Whether the reducer can read elements that are `step` bytes apart where they lie. */
static bool reads_in_place(const tl_reduction *reduction, int64_t step) {
    tl_dtype dtype = reduction->input_dtype;
    return dtype == reduction->reads && dtype == reduction->request.cast &&
           (step == tl_dtype_size(dtype) || reduction->elements.count == 1);
}

typedef struct line_walk {
    const tl_reduction *reduction;
    tl_partial *partial;
} line_walk;

static void fold_run(void *context, char *const *data, const int64_t *steps, int64_t count) {
    const line_walk *walk = context;
    const tl_reduction *reduction = walk->reduction;
    const tl_reducer *reducer = reduction->request.reducer;
    tl_dtype dtype = reduction->input_dtype, cast = reduction->request.cast;
    bool in_place = reads_in_place(reduction, steps[0]);
    tl_element staged[BUFFER], converted[BUFFER];
    int64_t room =
        (int64_t)sizeof staged / TL_MAX(tl_dtype_size(cast), tl_dtype_size(reduction->reads));
    for (int64_t at = 0; at < count;) {
        tl_partial piece = {.count = TL_MIN(count - at, in_place ? CHUNK : room)};
        const char *from = data[0] + at * steps[0];
        if (cast != dtype && cast != reduction->reads) {
            convert(cast, staged, dtype, from, steps[0], piece.count);
            convert(reduction->reads, converted, cast, staged->bytes, tl_dtype_size(cast),
                    piece.count);
        } else if (!in_place) {
            convert(reduction->reads, converted, dtype, from, steps[0], piece.count);
        }
        reducer->fold(reduction, in_place ? from : converted->bytes, &piece);
        append(reduction, walk->partial, &piece);
        at += piece.count;
    }
}

/* Appends elements [begin, end) of the line that starts at `line`. */
static void fold_range(const tl_reduction *reduction, char *line, int64_t begin, int64_t end,
                       tl_partial *partial) {
    do {
        int64_t next = begin + TL_MIN(end - begin, BETWEEN_POLLS);
        tl_iterate_range(&reduction->elements, &line, begin, next, fold_run,
                         &(line_walk){reduction, partial});
        begin = next;
    } while (begin < end && !tl_should_stop());
}

static tl_line_results results_of_line(char *const *data, const int64_t *steps, int64_t line) {
    return (tl_line_results){data[FIRST_RESULT] + line * steps[FIRST_RESULT],
                             data[SECOND_RESULT] + line * steps[SECOND_RESULT]};
}

/* Copies `count` runs of `length` input elements to be contiguous, as the reducer reads them. */
static void gather(const tl_reduction *reduction, void *to, const char *from, tl_plane plane,
                   int64_t length, int64_t count) {
    tl_dtype dtype = reduction->input_dtype;
    int64_t size = tl_dtype_size(dtype), bytes = length * tl_dtype_size(reduction->reads);
    if (dtype == reduction->reads) {
        tl_mover(size)(to, (tl_plane){size, bytes}, from, plane, length, count);
    } else if (plane.stride == size && length >= COLUMN_GRAIN) {
        for (int64_t k = 0; k < count; k++)
            tl_caster()->run((char *)to + k * bytes, reduction->reads, from + k * plane.row_stride,
                             dtype, length);
    } else {
        tl_layout source, target;
        tl_contiguous_layout(&target, reduction->reads, 2, (int64_t[]){count, length});
        tl_contiguous_layout(&source, dtype, 2, target.sizes);
        source.strides[0] = plane.row_stride / size;
        source.strides[1] = plane.stride / size;
        tl_copy_elements(&target, to, &source, from);
    }
}

/* The source of a block of columns that are gathered. It holds rows [begin, end). */
typedef struct column_stage {
    const tl_reduction *reduction;
    char *data;
    int64_t width, row_bytes, begin, end;
    _Alignas(64) char rows[TL_FETCHED_BYTES];
} column_stage;

static void stage_run(void *context, char *const *data, const int64_t *steps, int64_t count) {
    column_stage *stage = context;
    gather(stage->reduction, stage->rows + (stage->end - stage->begin) * stage->row_bytes, data[0],
           (tl_plane){stage->reduction->lines.steps[0][INPUT], steps[0]}, stage->width, count);
    stage->end += count;
}

static const void *fetch_rows(void *source, int64_t row, int64_t rows) {
    column_stage *stage = source;
    if (row < stage->begin || row + rows > stage->end) {
        const tl_iterator *elements = &stage->reduction->elements;
        /* Kernels step by powers of two, so no row is then gathered twice. */
        int64_t room = rows;
        while (2 * room * stage->row_bytes <= TL_FETCHED_BYTES) room *= 2;
        stage->begin = stage->end = row;
        tl_iterate_range(elements, &stage->data, row, TL_MIN(elements->count, row + room),
                         stage_run, stage);
    }
    return stage->rows + (row - stage->begin) * stage->row_bytes;
}

static void reduce_block(const tl_reduction *reduction, char *data, int64_t width,
                         tl_line_results to) {
    int64_t size = tl_dtype_size(reduction->reads);
    tl_column_block block = {data, reduction->elements.count,
                             reduction->elements.steps[0][0] / size, .width = width};
    column_stage stage;
    if (reduction->gathers) {
        stage.reduction = reduction;
        stage.data = data;
        stage.width = block.stride = width;
        stage.row_bytes = width * size;
        stage.begin = stage.end = 0;
        block.fetch = fetch_rows;
        block.source = &stage;
    }
    reduction->request.reducer->columns(reduction, &block, to);
}

static bool has_contiguous_results(const tl_reduction *reduction) {
    return reduction->lines.steps[0][FIRST_RESULT] == tl_dtype_size(reduction->request.dtypes[0]);
}

/* The ways to reduce a row of lines, from the most particular to the most general. */

static void reduce_columns(void *context, char *const *data, const int64_t *steps, int64_t count) {
    const tl_reduction *reduction = context;
    for (int64_t at = 0; at < count; at += reduction->width) {
        int64_t width = TL_MIN(count - at, reduction->width);
        char *first = data[INPUT] + at * steps[INPUT];
        if (has_contiguous_results(reduction)) {
            reduce_block(reduction, first, width, results_of_line(data, steps, at));
            continue;
        }
        tl_element results[2][MOST_SCATTERED];
        reduce_block(
            reduction, first, width,
            (tl_line_results){(char *)results[0], (char *)results[reduction->result_count - 1]});
        for (int i = 0; i < reduction->result_count; i++) {
            int64_t size = tl_dtype_size(reduction->request.dtypes[i]),
                    step = steps[FIRST_RESULT + i];
            tl_mover(size)(data[FIRST_RESULT + i] + at * step, (tl_plane){step, 0},
                           (char *)results[i], (tl_plane){size, 0}, width, 1);
        }
    }
}

static void reduce_whole_lines(void *context, char *const *data, const int64_t *steps,
                               int64_t count) {
    const tl_reduction *reduction = context;
    const tl_reducer *reducer = reduction->request.reducer;
    if (count > 1 && reducer->rows && reduction->elements.count &&
        has_contiguous_results(reduction)) {
        for (int64_t at = 0; at < count; at += TL_MAX_COLUMNS) {
            tl_row_block block = {data[INPUT] + at * steps[INPUT], reduction->elements.count,
                                  steps[INPUT] / tl_dtype_size(reduction->reads),
                                  TL_MIN(count - at, TL_MAX_COLUMNS)};
            reducer->rows(reduction, &block, results_of_line(data, steps, at));
        }
        return;
    }
    for (int64_t line = 0; line < count; line++) {
        tl_partial partial = {.count = reduction->elements.count};
        if (partial.count) reducer->fold(reduction, data[INPUT] + line * steps[INPUT], &partial);
        reducer->finish(reduction, &partial, results_of_line(data, steps, line));
    }
}

/* Copies a batch of short lines at once, since a copy costs more to start than to do. */
static void reduce_short_lines(void *context, char *const *data, const int64_t *steps,
                               int64_t count) {
    const tl_reduction *reduction = context;
    int64_t length = reduction->elements.count, size = tl_dtype_size(reduction->reads);
    tl_element copies[BUFFER];
    int64_t batch = (int64_t)sizeof copies / size / length;
    for (int64_t at = 0; at < count; at += batch) {
        int64_t lines = TL_MIN(count - at, batch);
        gather(reduction, copies, data[INPUT] + at * steps[INPUT],
               (tl_plane){reduction->elements.steps[0][0], steps[INPUT]}, length, lines);
        tl_line_results to = results_of_line(data, steps, at);
        reduce_whole_lines(context, (char *[]){copies->bytes, to.first, to.second},
                           (int64_t[]){length * size, steps[FIRST_RESULT], steps[SECOND_RESULT]},
                           lines);
    }
}

static void reduce_tiles(void *context, char *const *data, const int64_t *steps, int64_t count) {
    const tl_reduction *reduction = context;
    int64_t length = reduction->elements.count;
    int64_t step = reduction->elements.steps[0][0];
    int64_t piece = step == tl_dtype_size(reduction->input_dtype) ? length : BUFFER;
    for (int64_t first = 0; first < count; first += TILE) {
        int64_t lines = TL_MIN(count - first, TILE);
        tl_partial partials[TILE];
        for (int64_t k = 0; k < lines; k++) partials[k] = (tl_partial){0};
        for (int64_t at = 0; at < length; at += piece)
            for (int64_t k = 0; k < lines; k++)
                fold_range(reduction, data[INPUT] + (first + k) * steps[INPUT], at,
                           at + TL_MIN(length - at, piece), &partials[k]);
        for (int64_t k = 0; k < lines; k++)
            reduction->request.reducer->finish(reduction, &partials[k],
                                               results_of_line(data, steps, first + k));
    }
}

enum { MOST_CHUNKS = 64 };

typedef struct shared_line {
    const tl_reduction *reduction;
    char *data;
    tl_partial partials[MOST_CHUNKS];
} shared_line;

static void fold_chunks(void *context, int64_t begin, int64_t end) {
    shared_line *line = context;
    int64_t length = line->reduction->elements.count, chunks = line->reduction->chunks;
    int64_t size = length / chunks;
    for (int64_t k = begin; k < end; k++) {
        tl_partial partial = {0};
        fold_range(line->reduction, line->data, k * size, k == chunks - 1 ? length : (k + 1) * size,
                   &partial);
        line->partials[k] = partial;
    }
}

static void reduce_long_lines(void *context, char *const *data, const int64_t *steps,
                              int64_t count) {
    const tl_reduction *reduction = context;
    for (int64_t k = 0; k < count; k++) {
        shared_line line = {.reduction = reduction, .data = data[INPUT] + k * steps[INPUT]};
        tl_parallel_for(reduction->chunks, 1, fold_chunks, &line);
        for (int64_t chunk = 1; chunk < reduction->chunks; chunk++)
            append(reduction, line.partials, &line.partials[chunk]);
        reduction->request.reducer->finish(reduction, line.partials,
                                           results_of_line(data, steps, k));
    }
}

/* Lines are reduced side by side if they lie nearer to each other than their elements do, or if
 * their runs are too short to fill vectors as rows. */
static bool plan_columns(tl_reduction *reduction) {
    const tl_reduction_request *request = &reduction->request;
    const tl_iterator *lines = &reduction->lines, *elements = &reduction->elements;
    tl_dtype dtype = reduction->input_dtype, reads = reduction->reads;
    if (!request->reducer->columns || (request->cast != dtype && request->cast != reads) ||
        lines->sizes[0] < FEWEST_COLUMNS || elements->count == 0 || elements->count > INT32_MAX)
        return false;
    reduction->width = has_contiguous_results(reduction) ? TL_MAX_COLUMNS : MOST_SCATTERED;
    reduction->gathers =
        dtype != reads || elements->rank > 1 || lines->steps[0][INPUT] != tl_dtype_size(dtype);
    if (reduction->gathers) {
        int64_t rows = TL_PASS_ROWS, run = elements->sizes[0];
        if (elements->count > BETWEEN_POLLS) return false;
        if (tl_wrapping_abs(lines->steps[0][INPUT]) >= tl_wrapping_abs(elements->steps[0][0])) {
            if (lines->sizes[0] < FEWEST_TRANSPOSED ||
                run > (elements->rank > 1 ? LONGEST_TRANSPOSED_RUN : LONGEST_TRANSPOSED))
                return false;
            while (rows < run) rows *= 2;
        }
        reduction->width = TL_MIN(reduction->width, TL_FETCHED_BYTES / tl_dtype_size(reads) / rows);
    }
    return true;
}

static void choose_strategy(tl_reduction *reduction) {
    const tl_reduction_request *request = &reduction->request;
    int64_t length = reduction->elements.count;
    bool one_run = reduction->elements.rank == 1;
    bool one_cast = request->cast == reduction->input_dtype || request->cast == reduction->reads;
    reduction->grain =
        reduction->lines.count * length < 2 * CHUNK ? TL_SERIAL : tl_ceil_div(CHUNK, length);
    reduction->chunks = 1;
    if (plan_columns(reduction)) {
        reduction->reduce_lines = reduce_columns;
        reduction->grain = TL_MAX(reduction->grain, COLUMN_GRAIN);
    } else if (length == 0 || (one_run && length <= CHUNK &&
                               reads_in_place(reduction, reduction->elements.steps[0][0]))) {
        reduction->reduce_lines = reduce_whole_lines;
    } else if (one_run && one_cast && length <= BUFFER) {
        reduction->reduce_lines = reduce_short_lines;
    } else if (length >= 2 * CHUNK && reduction->lines.count < FEW_LINES) {
        reduction->reduce_lines = reduce_long_lines;
        reduction->chunks = TL_MIN(length / CHUNK, MOST_CHUNKS);
        reduction->grain = TL_SERIAL;
    } else {
        reduction->reduce_lines = reduce_tiles;
    }
}

static void append_dim(tl_layout *layout, int64_t size, int64_t stride) {
    layout->sizes[layout->rank] = size;
    layout->strides[layout->rank++] = stride;
}

tl_status tl_plan_reduction(tl_call *call, const tl_reduction_request *request) {
    const tl_layout *input = tl_arg_layout(call, 0);
    TL_NEW_PLAN(call, tl_reduction, reduction);
    reduction->request = *request;
    reduction->input_dtype = input->dtype;
    reduction->reads =
        request->reducer->reads == TL_AS_CAST ? request->cast : request->reducer->reads;
    reduction->result_count = call->result_count;

    tl_layout kept, line, shape, results[2];
    kept.dtype = line.dtype = input->dtype;
    kept.rank = line.rank = shape.rank = 0;
    bool is_empty = tl_numel(input) == 0; /* then its strides may lead anywhere */
    for (int d = 0; d < input->rank; d++) {
        bool reduced = request->dims >> d & 1;
        append_dim(reduced ? &line : &kept, input->sizes[d], is_empty ? 0 : input->strides[d]);
        if (!reduced || request->keepdim) append_dim(&shape, reduced ? 1 : input->sizes[d], 0);
    }
    for (int i = 0; i < call->result_count; i++) {
        tl_contiguous_layout(tl_plan_result(call, i), request->dtypes[i], shape.rank, shape.sizes);
        tl_contiguous_layout(&results[i], request->dtypes[i], kept.rank, kept.sizes);
    }
    /* An empty input can keep sizes whose product overflows. */
    if (is_empty) TL_TRY(tl_check_sizes(&kept, call->err));
    tl_iterator_init(&reduction->lines,
                     (const tl_layout *[]){&kept, results, &results[call->result_count - 1]},
                     OPERAND_COUNT, TL_MEMORY_ORDER);
    tl_iterator_init(&reduction->elements, (const tl_layout *[]){&line}, 1,
                     request->ordered ? TL_INDEX_ORDER : TL_MEMORY_ORDER);
    choose_strategy(reduction);
    return TL_OK;
}

tl_status tl_run_reduction(tl_call *call) {
    tl_reduction *reduction = call->plan;
    const tl_iterator *lines = &reduction->lines;
    char *data[] = {tl_arg_tensor(call, 0)->data, tl_result_tensor(call, 0)->data,
                    tl_result_tensor(call, call->result_count - 1)->data};
    if (lines->rank == 1 && reduction->grain == TL_SERIAL)
        reduction->reduce_lines(reduction, data, lines->steps[0], lines->count);
    else tl_iterate(lines, data, reduction->grain, reduction->reduce_lines, reduction);
    return TL_OK;
}

tl_status tl_arg_reduced_dims(const tl_call *call, int i, tl_reduction_request *request) {
    const tl_layout *input = tl_arg_layout(call, 0);
    request->dims = 0;
    request->keepdim = false;
    if (i > 0 && i < call->arg_count) {
        if (call->args[i].tag == TL_TAG_INT) {
            int dim;
            TL_TRY(tl_arg_dim(call, i, input->rank, &dim));
            request->dims = 1U << dim;
        } else {
            TL_TRY(tl_arg_dim_set(call, i, input->rank, &request->dims));
        }
        request->keepdim = i + 1 < call->arg_count && call->args[i + 1].tag == TL_TAG_BOOL &&
                           tl_arg_bool(call, i + 1);
    }
    if (request->dims == 0) request->dims = tl_all_dims(input);
    return TL_OK;
}

tl_status tl_check_lines_not_empty(const tl_call *call, uint32_t dims) {
    const tl_layout *input = tl_arg_layout(call, 0);
    for (int d = 0; d < input->rank; d++)
        TL_REQUIRE(call, !(dims >> d & 1) || input->sizes[d] > 0,
                   "expected reduction dim %d to have non-zero size", d);
    return TL_OK;
}
