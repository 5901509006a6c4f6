/* Reading an operand of attention through the copies that were meant to make it.
 *
 * Grouped-query attention repeats each head of its keys, and a decomposed matmul copies its factors
 * to merge their batch dims. Either way, each dim of the copy stands for a dim of its source. So a
 * stride in the copy's memory can be translated into one in the source's:
 *
 *   cache   sizes [1, 3, 1024, 64]       strides [_, 65536, 64, 1]
 *   source  sizes [1, 3, 3, 1024, 64]    strides [_, 65536, 0, 64, 1]     expanded
 *   copy    sizes [1, 9, 1024, 64]       strides [_, 65536, 64, 1]        reshaped
 *
 * The copy's dim of 9 heads runs across two dims of the source, and is split into those. */
#include "regions/attention/attention.h"
#include "regions/slots.h"

/* One shape, with the strides that each dim has in the copy and in its source. */
typedef struct paired_dims {
    tl_layout copy, source;
} paired_dims;

static bool pair_dims(const tl_layout *copy, const tl_layout *source, paired_dims *dims) {
    dims->copy = *copy;
    dims->source = *source;
    if (tl_same_shape(copy, source)) return true;
    if (tl_numel(copy) != tl_numel(source)) { /* each item of one dim is repeated */
        if (copy->rank != source->rank || source->rank == TL_MAX_RANK) return false;
        int d = dims->source.rank++;
        for (; copy->sizes[d - 1] == source->sizes[d - 1]; d--) {
            dims->source.sizes[d] = source->sizes[d - 1];
            dims->source.strides[d] = source->strides[d - 1];
        }
        dims->source.sizes[d] = copy->sizes[d - 1] / source->sizes[d - 1];
        dims->source.strides[d] = 0;
    }
    tl_contiguous_layout(&dims->copy, copy->dtype, dims->source.rank, dims->source.sizes);
    return tl_is_contiguous(copy);
}

/* The dim along which this stride moves; -1 if there is none. */
static int dim_at(const tl_layout *copy, int64_t stride) {
    for (int d = 0; d < copy->rank; d++)
        if (copy->strides[d] <= stride && stride < copy->strides[d] * copy->sizes[d]) return d;
    return -1;
}

static bool translate(const paired_dims *dims, tl_layout *view) {
    int64_t sizes[TL_MAX_RANK], strides[TL_MAX_RANK]; /* from the innermost dim on */
    int rank = 0;
    for (int v = view->rank - 1; v >= 0; v--) {
        int64_t size = view->sizes[v], stride = view->strides[v];
        do {
            if (rank == TL_MAX_RANK) return false;
            sizes[rank] = size;
            strides[rank] = 0;
            if (size > 1 && stride != 0) {
                int d = dim_at(&dims->copy, stride);
                if (d < 0 || stride % dims->copy.strides[d] != 0) return false;
                int64_t skip = stride / dims->copy.strides[d];
                sizes[rank] = TL_MIN(size, dims->copy.sizes[d] / skip);
                strides[rank] = skip * dims->source.strides[d];
                if (size % sizes[rank] != 0 || dims->copy.sizes[d] % (sizes[rank] * skip) != 0)
                    return false;
            }
            stride *= sizes[rank];
            size /= sizes[rank++];
        } while (size > 1);
        if (v >= view->rank - 2 && rank != view->rank - v) return false; /* a matrix stays one */
    }
    view->rank = rank;
    for (int d = 0; d < rank; d++) {
        view->sizes[d] = sizes[rank - 1 - d];
        view->strides[d] = strides[rank - 1 - d];
    }
    return true;
}

bool tl_see_through(const tl_preparation *preparation, const tl_value *slots, tl_layout *view) {
    tl_layout seen;
    tl_layout_assign(&seen, view);
    for (int i = 0; i < preparation->length; i++) {
        const tl_tensor *made = slots[preparation->slots[i]].tensor;
        const tl_tensor *source = slots[preparation->slots[i + 1]].tensor;
        if (made->storage == source->storage) continue;
        paired_dims dims;
        if (source->layout.dtype != TL_FLOAT32 || tl_numel(&made->layout) == 0 ||
            tl_numel(view) == 0 || !pair_dims(&made->layout, &source->layout, &dims) ||
            !translate(&dims, &seen))
            return false;
    }
    tl_layout_assign(view, &seen);
    return true;
}

tl_status tl_run_preparation(tl_call *call, const tl_recipe *recipe,
                             const tl_preparation *preparation, tl_value *tensor) {
    tl_value *args = tl_scratch(call, recipe->most_inputs, sizeof *args);
    if (!args) return TL_ERR_MEMORY;
    const tl_recipe_step *step = recipe->steps;
    for (int i = preparation->length - 1; i >= 0; i--) {
        while (step->first_output != preparation->slots[i]) step++;
        args[0] = *tensor;
        for (int j = 1; j < step->input_count; j++)
            args[j] = tl_slot_value(call, recipe, step->inputs[j]);
        TL_TRY(tl_replay_step(call, step, args, tensor));
    }
    return TL_OK;
}
