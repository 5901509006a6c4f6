/* Connectionist temporal classification: the likelihood of a label sequence over all alignments. */
#include <math.h>

#include "ops/loss/loss.h"

typedef struct alignment {
    const double *logs; /* the first frame's log probabilities */
    int64_t frame_step, frames;
    const int64_t *labels;
    int64_t label_count, blank;
} alignment;

static double log_sum(double a, double b, double c) {
    double peak = fmax(a, fmax(b, c));
    if (isinf(peak)) peak = 0;
    return peak + log(exp(a - peak) + exp(b - peak) + exp(c - peak));
}

/* The forward algorithm. States alternate between blanks and labels; `paths` has room for them and
 * for two more that cannot be reached. */
static double negative_log_likelihood(const alignment *sample, double *paths) {
    int64_t states = 2 * sample->label_count + 1;
    for (int64_t s = 0; s < states + 2; s++) paths[s] = -INFINITY;
    paths += 2;
    paths[0] = 0;
    for (int64_t t = 0; t < sample->frames; t++)
        for (int64_t s = states - 1; s >= 0; s--) {
            int64_t label = s % 2 ? sample->labels[s / 2] : sample->blank;
            bool skips = s % 2 && s > 1 && sample->labels[s / 2 - 1] != label;
            paths[s] = log_sum(paths[s], paths[s - 1], skips ? paths[s - 2] : -INFINITY) +
                       sample->logs[t * sample->frame_step + label];
        }
    return -log_sum(paths[states - 1], paths[states - 2], -INFINITY);
}

/* A private int64 copy of a list or of an integer tensor. */
static tl_status read_integers(tl_call *call, int i, const int64_t **items, int64_t *count) {
    tl_value given = call->args[i], copy;
    if (tl_is_tensor(given)) {
        TL_REQUIRE(call, tl_dtype_is_integer(given.tensor->layout.dtype),
                   "targets and lengths must be integral");
        copy = tl_contiguous_clone(call, tl_cast(call, given, TL_INT64));
    } else {
        copy = tl_blank(call, TL_INT64, 1, &given.list->count);
        for (int64_t k = 0; k < given.list->count && call->status == TL_OK; k++)
            ((int64_t *)copy.tensor->data)[k] = given.list->items[k].i;
    }
    *items = (const int64_t *)copy.tensor->data;
    *count = tl_numel(&copy.tensor->layout);
    return call->status;
}

static tl_status run_ctc_loss(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0), *targets = tl_arg_layout(call, 1);
    TL_REQUIRE(call,
               (input->rank == 2 || input->rank == 3) && tl_numel(input) > 0 &&
                   (input->dtype == TL_FLOAT32 || input->dtype == TL_FLOAT64),
               "expected floating point log_probs with 2 or 3 dimensions that are not empty");
    int64_t batch = input->rank == 3 ? input->sizes[1] : 1, classes = input->sizes[input->rank - 1];
    int64_t blank = tl_arg_int(call, 4), reduction = tl_arg_int(call, 5), counts[3];
    const int64_t *labels, *frames, *lengths;
    TL_TRY(read_integers(call, 1, &labels, &counts[0]));
    TL_TRY(read_integers(call, 2, &frames, &counts[1]));
    TL_TRY(read_integers(call, 3, &lengths, &counts[2]));
    TL_REQUIRE(call, blank >= 0 && blank < classes, "blank must be in label range");
    TL_REQUIRE(call, counts[1] == batch && counts[2] == batch,
               "input_lengths and target_lengths must be of size batch_size");
    bool joined = targets->rank == 1;
    TL_REQUIRE(call, joined || (targets->rank == 2 && targets->sizes[0] == batch),
               "targets must be a vector, or have a row for each sample");
    const tl_tensor *logs;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 0), TL_FLOAT64, &logs));
    tl_value losses = tl_blank(call, TL_FLOAT64, input->rank - 2, &batch);
    TL_TRY(call->status);
    int64_t room = targets->sizes[targets->rank - 1];
    double *paths = tl_scratch(call, room + 2, 2 * sizeof(double));
    if (!paths) return TL_ERR_MEMORY;
    for (int64_t b = 0; b < batch; b++) {
        TL_REQUIRE(call,
                   frames[b] >= 0 && frames[b] <= input->sizes[0] && lengths[b] >= 0 &&
                       lengths[b] <= room,
                   "a length is out of range");
        for (int64_t k = 0; k < lengths[b]; k++)
            TL_REQUIRE(call, labels[k] >= 0 && labels[k] < classes, "a target is out of range");
        alignment sample = {(const double *)logs->data + b * classes,
                            batch * classes,
                            frames[b],
                            labels,
                            lengths[b],
                            blank};
        double loss = negative_log_likelihood(&sample, paths);
        if (tl_arg_bool(call, 6) && loss == INFINITY) loss = 0;
        ((double *)losses.tensor->data)[b] =
            reduction == TL_MEAN_LOSS ? loss / (double)TL_MAX(lengths[b], 1) : loss;
        labels += joined ? lengths[b] : room;
        room -= joined ? lengths[b] : 0;
    }
    TL_REQUIRE(call, !joined || room == 0,
               "the target lengths do not add up to the number of targets");
    return tl_return(call, tl_cast(call, tl_reduce_loss(call, losses, reduction), input->dtype));
}

#define ROW(overload, lengths)                                                                     \
    {                                                                                              \
        TL_DIRECT(                                                                                 \
            "aten::ctc_loss." overload "(Tensor log_probs, Tensor targets, " lengths               \
            " input_lengths, " lengths                                                             \
            " target_lengths, int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor",  \
            TL_DATA_DEPENDENT, run_ctc_loss)                                                       \
    }

static const tl_op rows[] = {ROW("IntList", "int[]"), ROW("Tensor", "Tensor")};
TL_OPERATORS(ctc, rows);
