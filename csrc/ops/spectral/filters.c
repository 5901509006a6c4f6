/* torchaudio's recursive filters. Their rounding errors feed back, so each sample is computed in
 * torchaudio's order and precision. */
#include "base/threads.h"
#include "ops/shorthands.h"
#include "values/copy.h"

enum { SAMPLES_A_THREAD = 1 << 12 };

typedef struct filter_job {
    char *data[5]; /* the arguments, contiguous */
    int64_t length, channels, order;
} filter_job;

/* Each output sample is the input less the weighted outputs before it. The latest of those stays in
 * a register, since the wait for it is what limits the speed. */
#define FEEDBACK(name, real)                                                                       \
    static void name(void *context, int64_t begin, int64_t end) {                                  \
        const filter_job *job = context;                                                           \
        const int64_t length = job->length, past = job->order - 1;                                 \
        for (int64_t row = begin; row < end; row++) {                                              \
            const real *in = (const real *)job->data[0] + row * length;                            \
            const real *weights = (const real *)job->data[1] + row % job->channels * job->order;   \
            real *out = (real *)job->data[2] + row * (length + past);                              \
            real latest = past ? out[past - 1] : 0;                                                \
            for (int64_t i = 0; i < length; i++) {                                                 \
                real sum = in[i];                                                                  \
                for (int64_t k = 0; k < past - 1; k++) sum -= out[i + k] * weights[k];             \
                if (past) sum -= latest * weights[past - 1];                                       \
                out[i + past] = latest = sum - out[i + past] * weights[past];                      \
            }                                                                                      \
        }                                                                                          \
    }
FEEDBACK(feed_back_floats, float)
FEEDBACK(feed_back_doubles, double)

/* A leaky differentiator takes the offset out of the distorted signal, which is then mixed in. */
#define OVERDRIVE(name, real)                                                                      \
    static void name(void *context, int64_t begin, int64_t end) {                                  \
        const filter_job *job = context;                                                           \
        const real *clean = (const real *)job->data[0], *distorted = (const real *)job->data[1];   \
        real *last_ins = (real *)job->data[2], *last_outs = (real *)job->data[3],                  \
             *out = (real *)job->data[4];                                                          \
        for (int64_t row = begin; row < end; row++) {                                              \
            real last_in = last_ins[row], last_out = last_outs[row];                               \
            for (int64_t i = row * job->length, stop = i + job->length; i < stop; i++) {           \
                last_out = (real)(distorted[i] - last_in + 0.995 * last_out);                      \
                last_in = distorted[i];                                                            \
                out[i] = (real)(clean[i] * 0.5 + last_out * 0.75);                                 \
            }                                                                                      \
            last_ins[row] = last_in;                                                               \
            last_outs[row] = last_out;                                                             \
        }                                                                                          \
    }
OVERDRIVE(overdrive_floats, float)
OVERDRIVE(overdrive_doubles, double)

/* Runs over the rows of the first argument, and returns the arguments from the third on, which are
 * written. */
static tl_status run_rows(tl_call *call, filter_job *job, tl_range_fn *on_floats,
                          tl_range_fn *on_doubles) {
    const tl_layout *signal = tl_arg_layout(call, 0);
    if (signal->dtype != TL_FLOAT32 && signal->dtype != TL_FLOAT64)
        return tl_raise_for_dtype(call, signal->dtype);
    const tl_tensor *packed[TL_COUNT_OF(job->data)];
    for (int i = 0; i < call->arg_count; i++) {
        TL_REQUIRE(call, tl_arg_layout(call, i)->dtype == signal->dtype,
                   "the tensors must have one dtype");
        TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, i), signal->dtype, &packed[i]));
        job->data[i] = packed[i]->data;
    }
    job->length = signal->sizes[signal->rank - 1];
    if (job->length > 0)
        tl_stoppable_for(tl_numel(signal) / job->length, tl_ceil_div(SAMPLES_A_THREAD, job->length),
                         signal->dtype == TL_FLOAT32 ? on_floats : on_doubles, job);
    for (int i = 2; i < call->arg_count; i++) {
        if (packed[i] != tl_arg_tensor(call, i)) tl_copy_tensor(tl_arg_tensor(call, i), packed[i]);
        if (call->result_count) call->results[i - 2] = tl_retain(call->args[i]);
    }
    return TL_OK;
}

static tl_status run_feedback(tl_call *call) {
    const tl_layout *in = tl_arg_layout(call, 0), *weights = tl_arg_layout(call, 1),
                    *out = tl_arg_layout(call, 2);
    TL_REQUIRE(
        call,
        in->rank == 3 && weights->rank == 2 && out->rank == 3 &&
            weights->sizes[0] == in->sizes[1] && weights->sizes[1] > 0 &&
            out->sizes[0] == in->sizes[0] && out->sizes[1] == in->sizes[1] &&
            out->sizes[2] - in->sizes[2] == weights->sizes[1] - 1,
        "expected a signal [batch, channels, time], coefficients [channels, order], and an output that is order - 1 samples longer");
    return run_rows(call, &(filter_job){.channels = in->sizes[1], .order = weights->sizes[1]},
                    feed_back_floats, feed_back_doubles);
}

static tl_status run_overdrive(tl_call *call) {
    const tl_layout *signal = tl_arg_layout(call, 0);
    bool fits = signal->rank == 2 && tl_same_shape(signal, tl_arg_layout(call, 1)) &&
                tl_same_shape(signal, tl_arg_layout(call, 4));
    for (int i = 2; i <= 3; i++)
        fits = fits && tl_arg_layout(call, i)->rank == 1 &&
               tl_arg_layout(call, i)->sizes[0] == signal->sizes[0];
    TL_REQUIRE(call, fits, "expected signals [channels, time], and a last sample for each channel");
    return run_rows(call, &(filter_job){0}, overdrive_floats, overdrive_doubles);
}

/* The coefficients in argument `i`, divided by the first of the feedback's, oldest sample first. */
static tl_value normalized(tl_call *call, int i) {
    return TL_DO(call, "flip",
                 tl_over(call, call->args[i], tl_slice_along(call, call->args[1], 1, 0, 1)),
                 TL_INTS(call, 1));
}

/* The whole filter, which is what files from before torchaudio 2.9 call. */
static tl_status run_lfilter(tl_call *call) {
    const tl_layout *weights = tl_arg_layout(call, 1);
    TL_REQUIRE(call, weights->rank == 2 && tl_same_shape(weights, tl_arg_layout(call, 2)),
               "expected two sets of coefficients [channels, order]");
    int64_t past = weights->sizes[1] - 1;
    tl_value padded = TL_DO(call, "constant_pad_nd", call->args[0], TL_INTS(call, past, 0)),
             one = TL_INTS(call, 1);
    tl_value forward = TL_DO(call, "conv1d", padded, tl_unsqueezed(call, normalized(call, 2), 1),
                             tl_none(), one, TL_INTS(call, 0), one, tl_int(weights->sizes[0]));
    tl_value out = TL_DO(call, "torchaudio::_lfilter_core_loop", forward, normalized(call, 1),
                         TL_DO(call, "zeros_like", padded));
    return tl_return(call, tl_slice_along(call, out, 2, past, INT64_MAX));
}

static const tl_op rows[] = {
    {TL_DIRECT(
        "torchaudio::_lfilter_core_loop(Tensor input_signal_windows, Tensor a_coeff_flipped, Tensor(a!) padded_output_waveform) -> Tensor(a!)",
        TL_DATA_DEPENDENT, run_feedback)},
    {TL_DIRECT(
        "torchaudio::_overdrive_core_loop(Tensor waveform, Tensor temp, Tensor(a!) last_in, Tensor(b!) last_out, Tensor(c!) output_waveform) -> (Tensor(a!), Tensor(b!), Tensor(c!))",
        TL_DATA_DEPENDENT, run_overdrive)},
    /* Up to torchaudio 2.9, these two return nothing. */
    {TL_DIRECT(
        "torchaudio::_lfilter_core_loop.void(Tensor input_signal_windows, Tensor a_coeff_flipped, Tensor(a!) padded_output_waveform) -> ()",
        TL_DATA_DEPENDENT, run_feedback)},
    {TL_DIRECT(
        "torchaudio::_overdrive_core_loop.void(Tensor waveform, Tensor temp, Tensor(a!) last_in, Tensor(b!) last_out, Tensor(c!) output_waveform) -> ()",
        TL_DATA_DEPENDENT, run_overdrive)},
    {TL_DIRECT("torchaudio::_lfilter(Tensor waveform, Tensor a_coeffs, Tensor b_coeffs) -> Tensor",
               TL_DATA_DEPENDENT, run_lfilter)},
};
TL_OPERATORS(audio_filters, rows);
