/* im2col and col2im. */
#include "ops/convolution/columns.h"

#include <string.h>

#include "base/threads.h"
#include "ops/convolution/images.h"

enum { ELEMENTS_PER_THREAD = 1 << 15 };

typedef struct columns_job {
    const tl_window *window;
    tl_dtype dtype;
    bool to_columns;
    char *image, *columns;
} columns_job;

#define COPY_CASE(bytes)                                                                           \
    case bytes:                                                                                    \
        for (int64_t i = 0; i < count; i++)                                                        \
            memcpy(to + i * (bytes), from + i * step * (bytes), bytes);                            \
        break

static void gather(int64_t size, char *to, const char *from, int64_t step, int64_t count) {
    if (step == 1) {
        memcpy(to, from, (size_t)(count * size));
        return;
    }
    switch (size) {
        COPY_CASE(1);
        COPY_CASE(2);
        COPY_CASE(4);
        COPY_CASE(8);
        COPY_CASE(16);
    default: break;
    }
}

#define ADD_ELEMENTS(type)                                                                         \
    for (int64_t i = 0; i < count; i++)                                                            \
    ((type *)to)[i * step * parts + part] += ((const type *)from)[i * parts + part]

static void scatter_add(tl_dtype dtype, void *to, const void *from, int64_t step, int64_t count) {
    int64_t parts = tl_dtype_is_complex(dtype) ? 2 : 1;
    for (int64_t part = 0; part < parts; part++) {
        if (dtype == TL_INT64) ADD_ELEMENTS(uint64_t);
        else if (tl_dtype_real(dtype) == TL_FLOAT32) ADD_ELEMENTS(float);
        else ADD_ELEMENTS(double);
    }
}

/* Moves one row of the matrix, which is all zeros so far if it is being written. */
static void move_tap(const columns_job *job, int64_t tap, char *plane, char *row) {
    const tl_axis *depth = &job->window->axes[TL_DEPTH];
    const tl_axis *height = &job->window->axes[TL_HEIGHT];
    const tl_axis *width = &job->window->axes[TL_WIDTH];
    int64_t size = tl_dtype_size(job->dtype);
    int64_t offset = tl_tap_position(width, 0, tap % width->size);
    int64_t first = offset < 0 ? tl_ceil_div(-offset, width->stride) : 0;
    int64_t end = TL_MIN(width->out, tl_floor_div(width->in - 1 - offset, width->stride) + 1);
    if (first >= end) return;
    for (int64_t line = 0; line < depth->out * height->out; line++) {
        int64_t z = tl_tap_position(depth, line / height->out, tap / width->size / height->size);
        int64_t y = tl_tap_position(height, line % height->out, tap / width->size % height->size);
        if (z < 0 || z >= depth->in || y < 0 || y >= height->in) continue;
        char *pixels =
            plane + ((z * height->in + y) * width->in + offset + first * width->stride) * size;
        char *cells = row + (line * width->out + first) * size;
        if (job->to_columns) gather(size, cells, pixels, width->stride, end - first);
        else scatter_add(job->dtype, pixels, cells, width->stride, end - first);
    }
}

static void move_planes(void *context, int64_t begin, int64_t end) {
    const columns_job *job = context;
    int64_t taps = tl_window_taps(job->window);
    int64_t plane_bytes = tl_input_pixels(job->window) * tl_dtype_size(job->dtype);
    int64_t row_bytes = tl_output_pixels(job->window) * tl_dtype_size(job->dtype);
    for (int64_t p = begin; p < end; p++) {
        char *plane = job->image + p * plane_bytes;
        char *rows = job->columns + p * taps * row_bytes;
        if (job->to_columns) memset(rows, 0, (size_t)(taps * row_bytes));
        else memset(plane, 0, (size_t)plane_bytes);
        for (int64_t tap = 0; tap < taps; tap++) move_tap(job, tap, plane, rows + tap * row_bytes);
    }
}

static void move(columns_job job, int64_t planes) {
    if (planes == 0) return;
    int64_t elements = tl_window_taps(job.window) * tl_output_pixels(job.window);
    tl_parallel_for(planes, ELEMENTS_PER_THREAD / TL_MAX(elements, 1) + 1, move_planes, &job);
}

void tl_planes_to_columns(const tl_window *window, int64_t planes, tl_dtype dtype, char *image,
                          char *columns) {
    move((columns_job){window, dtype, true, image, columns}, planes);
}

void tl_columns_to_planes(const tl_window *window, int64_t planes, tl_dtype dtype, char *image,
                          char *columns) {
    move((columns_job){window, dtype, false, image, columns}, planes);
}

/* Completes the window from the last four arguments, and gives its count of positions. */
static tl_status read_window(tl_call *call, tl_window *window, int64_t *positions) {
    static const char *const names[] = {"kernel_size", "dilation", "padding", "stride"};
    int64_t ints[4][2];
    for (int i = 0; i < 4; i++) {
        int arg = call->arg_count - 4 + i;
        TL_REQUIRE(call, tl_arg_list(call, arg)->count == 2, "%s must have 2 elements", names[i]);
        TL_TRY(tl_arg_window_ints(call, arg, 2, names[i], i == 2 ? 0 : 1, ints[i]));
    }
    *positions = 1;
    for (int d = 0; d < 2; d++) {
        tl_axis *axis = tl_window_axis(window, 2, d);
        *axis = (tl_axis){axis->in, 0, ints[0][d], ints[3][d], ints[2][d], ints[1][d]};
        TL_TRY(tl_count_windows(call, axis, false));
        TL_REQUIRE(call, axis->out > 0, "the image is too small for a kernel of size %s",
                   tl_format_ints(ints[0], 2).text);
        TL_REQUIRE(call, tl_checked_mul(*positions, axis->out, positions), "the sizes overflow");
    }
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    return tl_dtype_is_integer(dtype) ? tl_raise_for_dtype(call, dtype) : TL_OK;
}

static tl_status plan_im2col(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    TL_TRY(tl_check_image(call, input, 2, input->rank - 3));
    TL_NEW_PLAN(call, tl_window, window);
    tl_window_over(window, input, 2);
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, input);
    result->rank--;
    TL_TRY(read_window(call, window, &result->sizes[result->rank - 1]));
    int64_t *rows = &result->sizes[result->rank - 2];
    TL_REQUIRE(call, tl_checked_mul(*rows, tl_window_taps(window), rows), "the sizes overflow");
    tl_set_contiguous(result);
    return TL_OK;
}

static tl_status run_im2col(tl_call *call) {
    const tl_tensor *input = tl_arg_tensor(call, 0);
    TL_TRY(tl_contiguous_as(call, input, input->layout.dtype, &input));
    tl_planes_to_columns(call->plan, tl_size_product(&input->layout, 0, input->layout.rank - 2),
                         input->layout.dtype, input->data, tl_result_tensor(call, 0)->data);
    return TL_OK;
}

static tl_status plan_col2im(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    int rank = input->rank;
    TL_TRY(tl_check_image(call, input, 1, rank - 2));
    TL_REQUIRE(call, tl_arg_list(call, 1)->count == 2, "output_size must have 2 elements");
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, input);
    result->rank++;
    TL_TRY(tl_arg_window_ints(call, 1, 2, "output_size", 0, &result->sizes[rank - 1]));
    TL_NEW_PLAN(call, tl_window, window);
    tl_window_over(window, result, 2);
    int64_t positions;
    TL_TRY(read_window(call, window, &positions));
    TL_REQUIRE(call, input->sizes[rank - 2] % tl_window_taps(window) == 0,
               "the input's rows are not a multiple of the kernel's size");
    TL_REQUIRE(call, input->sizes[rank - 1] == positions,
               "the input's columns do not match the number of sliding blocks");
    result->sizes[rank - 2] /= tl_window_taps(window);
    tl_set_contiguous(result);
    return TL_OK;
}

static tl_status run_col2im(tl_call *call) {
    const tl_tensor *input = tl_arg_tensor(call, 0);
    tl_tensor *result;
    tl_dtype dtype =
        input->layout.dtype == TL_BOOL ? TL_INT64 : tl_dtype_computed(input->layout.dtype);
    if (tl_numel(&tl_result_tensor(call, 0)->layout) == 0) return TL_OK;
    TL_TRY(tl_contiguous_as(call, input, dtype, &input));
    TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 0), dtype, &result));
    tl_columns_to_planes(call->plan, tl_size_product(&result->layout, 0, result->layout.rank - 2),
                         dtype, result->data, input->data);
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_PLANNED("aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, "
                "int[2] stride) -> Tensor",
                TL_PURE, plan_im2col, run_im2col)},
    {TL_PLANNED("aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] "
                "dilation, int[2] padding, int[2] stride) -> Tensor",
                TL_PURE, plan_col2im, run_col2im)},
};
TL_OPERATORS(columns, rows);
