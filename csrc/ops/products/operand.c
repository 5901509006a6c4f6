#include "ops/products/operand.h"

#include "values/copy.h"

void tl_plan_operand(tl_factor *operand, const tl_layout *view, tl_dtype dtype,
                     tl_operand_need need) {
    int last = view->rank - 1;
    bool fits = need == TL_CONTIGUOUS
                    ? tl_is_contiguous(view)
                    : need == TL_ANY_STRIDES || view->strides[last] == 1 || view->sizes[last] <= 1;
    operand->copied = !fits || view->dtype != dtype;
    tl_layout_assign(&operand->layout, view);
    if (!operand->copied) return;

    tl_layout *source = &operand->source;
    tl_layout_assign(source, view);
    for (int d = 0; d < last && need != TL_CONTIGUOUS; d++)
        if (source->strides[d] == 0) source->sizes[d] = TL_MIN(source->sizes[d], 1);
    tl_contiguous_layout(&operand->layout, dtype, source->rank, source->sizes);
    for (int d = 0; d < last; d++) {
        if (source->sizes[d] != view->sizes[d]) operand->layout.strides[d] = 0;
        operand->layout.sizes[d] = view->sizes[d];
    }
}

void tl_plan_rows(tl_factor *operand, const tl_layout *view, tl_dtype dtype) {
    tl_layout rows;
    rows.dtype = view->dtype;
    rows.rank = 2;
    rows.sizes[0] = tl_size_product(view, 0, view->rank - 1);
    rows.sizes[1] = view->sizes[view->rank - 1];
    if (tl_view_strides(view, &rows)) {
        tl_plan_operand(operand, &rows, dtype, TL_CONTIGUOUS_ROWS);
        return;
    }
    tl_plan_operand(operand, view, dtype, TL_CONTIGUOUS);
    tl_contiguous_layout(&operand->layout, dtype, 2, rows.sizes);
}

tl_status tl_prepare_operand(tl_call *call, const tl_factor *operand, const char **data) {
    if (!operand->copied) return TL_OK;
    TL_TRY(tl_check_sizes(&operand->source, call->err));
    tl_layout layout;
    tl_contiguous_layout(&layout, operand->layout.dtype, operand->source.rank,
                         operand->source.sizes);
    char *copy = tl_scratch(call, tl_numel(&layout), (size_t)tl_dtype_size(layout.dtype));
    if (!copy) return TL_ERR_MEMORY;
    tl_copy_elements(&layout, copy, &operand->source, *data);
    *data = copy;
    return TL_OK;
}

tl_status tl_broadcast_batches(tl_layout *const *layouts, int count, tl_error *err) {
    tl_layout shape;
    shape.rank = 0;
    for (int i = 0; i < count; i++) {
        layouts[i]->rank -= 2;
        tl_status status = tl_broadcast_shape(&shape, layouts[i], err);
        layouts[i]->rank += 2;
        TL_TRY(status);
    }
    for (int i = 0; i < count; i++) {
        tl_layout *layout = layouts[i];
        int added = shape.rank + 2 - layout->rank;
        layout->rank += added;
        for (int d = layout->rank - 1; d >= 0; d--) {
            int64_t size = d < added ? 1 : layout->sizes[d - added];
            layout->sizes[d] = d < shape.rank ? shape.sizes[d] : size;
            bool repeats = d < added || size != layout->sizes[d];
            layout->strides[d] = repeats ? 0 : layout->strides[d - added];
        }
        TL_TRY(tl_check_sizes(layout, err));
    }
    return TL_OK;
}
