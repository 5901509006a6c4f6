/* What the lowerings of tensor operators share: layouts, new tensors, writes, and loops over
 * elements. */
#ifndef TL_REGIONS_LOOP_LOWERING_TENSORS_H
#define TL_REGIONS_LOOP_LOWERING_TENSORS_H

#include "kernels/primitive.h"
#include "regions/loop/lowering/lowering.h"

/* Whether a typed program computes with it. It can take views of any. */
static inline bool tl_is_typed_dtype(tl_dtype dtype) {
    return dtype <= TL_INT64 || dtype == TL_FLOAT32 || dtype == TL_FLOAT64 || dtype == TL_BOOL;
}
static inline bool tl_has_lanes(tl_dtype dtype) { return tl_lanes_of(dtype) > 1; }
static inline bool tl_share_lanes(tl_dtype a, tl_dtype b) {
    return tl_has_lanes(a) && tl_lanes_of(a) == tl_lanes_of(b);
}
static inline tl_reg_type tl_reg_type_for(tl_dtype dtype) {
    return dtype == TL_FLOAT32 ? TL_REG_FLOAT32 : dtype == TL_FLOAT64 ? TL_REG_FLOAT64 : TL_REG_INT;
}
static inline bool tl_is_typed_tensor(const tl_symbol *symbol) {
    return symbol->kind == TL_SYMBOL_TENSOR && tl_is_typed_dtype(symbol->dtype);
}

/* layouts.c
 *
 * A result's layout comes from the operator's own rules, applied to stand-ins for the arguments. If
 * dim 0 varies from trip to trip, the stand-ins have a sample size there, which works where the
 * rules give a contiguous result for every size. */

/* The size of dim 0. All zeros if that does not vary. */
typedef struct tl_extent {
    tl_reg size;
    int64_t usual, capacity;
    const tl_symbol *shape; /* for a new tensor: the flat one that this line is laid out as */
} tl_extent;

enum { TL_SAMPLE_SIZE = 2 };

void tl_set_layout(tl_lowering *state, tl_symbol *tensor, const tl_layout *layout);
/* False if any size or stride varies; the usual sizes and a stride of 2 then stand for them. */
bool tl_static_layout(const tl_lowering *state, const tl_symbol *tensor, tl_layout *layout);
bool tl_has_one_element(const tl_lowering *state, const tl_symbol *tensor);
tl_reg tl_count_elements(tl_lowering *state, const tl_symbol *tensor);
/* For tensors that are broadcast together: a layout for each, behind checks that make it decide as
 * the real one would. `keeps_strides` is for rules like that of empty_like. It may replace a tensor
 * with one whose size is known. */
bool tl_sample_layouts(tl_lowering *state, const tl_symbol **tensors, int count, bool keeps_strides,
                       tl_layout *layouts, tl_extent *extent);
/* The most elements for which the next may say yes. */
int64_t tl_most_varying(const tl_lowering *state, bool has_lanes);
/* Whether a loop over such a result beats calling the operator. If the extent varies, this also
 * sets its capacity and checks that. */
bool tl_admit_size(tl_lowering *state, const tl_layout *result, tl_extent *extent, bool has_lanes);
/* A tensor with no memory behind it, and a storage of its own. */
tl_tensor *tl_stand_in(tl_lowering *state, const tl_layout *layout);
/* With room for `count` values, which it does not own. */
tl_value tl_stand_in_list(tl_lowering *state, tl_tag tag, int count);
/* False unless all is known of the symbol but the elements of tensors. */
bool tl_stand_in_for(tl_lowering *state, const tl_symbol *symbol, tl_value *value);
/* The current node's only result, in a dry run; it lives as long as the unit. False if that raises.
 */
bool tl_dry_run_as(tl_lowering *state, tl_callee callee, const tl_value *args, int count,
                   tl_value *result);
static inline bool tl_dry_run(tl_lowering *state, const tl_value *args, tl_value *result) {
    return tl_dry_run_as(state, state->node->callee, args, state->node->input_count, result);
}
/* Its layout, if it is small and all is known but the numbers in the argument `data`, which may be
 * NULL. */
bool tl_find_result(tl_lowering *state, const tl_var *data, tl_layout *layout);

/* flat.c
 *
 * A tensor is flat if it has just the strides of a new contiguous one, and is not empty by an inner
 * dim. Elementwise work on flat tensors of one shape gives a flat result, and is work on lines,
 * however the shape varies. */

/* The most elements that it is expected to have; 0 if it is not expected to be flat. */
int64_t tl_usual_flat_size(const tl_lowering *state, const tl_symbol *tensor);
void tl_check_flat(tl_lowering *state, const tl_symbol *tensor);
/* The elements of a contiguous tensor as one line, for the length of one lowering. */
tl_symbol tl_flat_view(tl_lowering *state, const tl_symbol *tensor);
/* As tl_sample_layouts. Where that gives up, it tries to replace all but 0-d tensors with lines,
 * and then gives one of the former in `shape`, which is otherwise NULL. */
bool tl_sample_or_flatten(tl_lowering *state, const tl_symbol **tensors, int count,
                          bool keeps_strides, tl_layout *layouts, tl_extent *extent,
                          const tl_symbol **shape);

/* tensors.c */

static inline void tl_copy_dim(tl_symbol *to, int to_dim, const tl_symbol *from, int from_dim) {
    to->sizes[to_dim] = from->sizes[from_dim];
    to->strides[to_dim] = from->strides[from_dim];
    to->usual_sizes[to_dim] = from->usual_sizes[from_dim];
}

/* In a slot. */
tl_symbol *tl_new_scratch(tl_lowering *state, const tl_layout *layout, tl_extent extent);
/* For the current node's output `i`: in a slot, or in a box if that variable needs one. */
tl_symbol *tl_new_output(tl_lowering *state, int i, const tl_layout *layout, tl_extent extent);
/* Of all of `base`, for the caller to narrow or rearrange. */
tl_symbol *tl_new_view(tl_lowering *state, const tl_symbol *base);
/* `index` strides on from `place`. */
tl_place tl_step_from(tl_lowering *state, tl_place place, tl_reg index, tl_reg stride,
                      tl_dtype dtype);
/* The index has been checked. */
void tl_select_in(tl_lowering *state, tl_symbol *view, int dim, tl_reg index);

/* A write is: tl_check_writable, tl_check_apart for each source, the stores, then tl_end_write. The
 * first gives false if two indices might name one element. */
bool tl_check_writable(tl_lowering *state, const tl_symbol *destination);
/* With `may_coincide`, the two may also be the very same elements. */
void tl_check_apart(tl_lowering *state, const tl_symbol *destination, const tl_symbol *source,
                    bool may_coincide);
void tl_end_write(tl_lowering *state, const tl_symbol *destination);

/* elements.c: on registers. */

/* As copy_ converts. Lanes are of float32 or bool. */
tl_reg tl_convert_element(tl_lowering *state, tl_reg value, tl_dtype from, tl_dtype to);
/* As tl_store_number converts. TL_NO_REG if it cannot. */
tl_reg tl_convert_number(tl_lowering *state, const tl_symbol *number, tl_dtype dtype,
                         bool must_fit);
/* Of single floats. */
void tl_replace_if_nan(tl_lowering *state, tl_reg variable, tl_reg tested, tl_reg replacement);
/* TL_NO_REG for one that only its kernel computes. Integers are not yet wrapped to their dtype. */
tl_reg tl_put_primitive(tl_lowering *state, tl_primitive primitive, const tl_reg *operands);

/* map.c: loops over elements. */

typedef struct tl_counter {
    tl_reg index, end;
    int64_t step;
    int32_t start_label, end_label;
} tl_counter;

/* for (index = first; index < end; index += step) { what is put between the two } */
tl_counter tl_begin_count(tl_lowering *state, tl_reg first, tl_reg end, int64_t step);
void tl_end_count(tl_lowering *state, tl_counter counter);

/* A tensor, which is converted to `through` and then to `dtype`; or else a `value` of that dtype.
 */
typedef struct tl_map_input {
    const tl_symbol *tensor;
    tl_reg value;
    tl_dtype through, dtype;
} tl_map_input;

typedef struct tl_mapping {
    tl_primitive primitive; /* or none, to pass the first input through */
    int count;
    tl_map_input inputs[TL_MAX_ARITY];
    tl_dtype computed, result_dtype; /* what it gives, and what that is rounded to first */
} tl_mapping;

/* The inputs broadcast to `out`. Each is apart from it, or the same elements. The operations may be
 * put later, but before any that could tell. */
void tl_map_elements(tl_lowering *state, const tl_symbol *out, const tl_mapping *mapping);
void tl_copy_all(tl_lowering *state, const tl_symbol *to, const tl_symbol *from);
/* `value` has the tensor's dtype. */
void tl_fill(tl_lowering *state, const tl_symbol *to, tl_reg value);
/* The tensor's elements in row-major order: itself, or a copy in a slot. */
const tl_symbol *tl_as_contiguous(tl_lowering *state, const tl_symbol *tensor, tl_extent extent);

/* copies.c: copy_ of a tensor, with all its checks. */
bool tl_lower_write(tl_lowering *state, const tl_symbol *destination, const tl_symbol *source);

#endif
