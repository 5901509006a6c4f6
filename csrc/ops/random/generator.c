#include "ops/random/generator.h"

#include "base/os/process.h"
#include "base/os/sync.h"
#include "dispatch/compose.h"

/* The generator is one position in a Weyl sequence. Taking a stream is an atomic addition, so
 * there is no lock for a fork to inherit. */
static const uint64_t WEYL_STEP = 0x9e3779b97f4a7c15U;
static uint64_t position;
static tl_once default_seed_once = TL_ONCE_INIT;

static void set_seed(uint64_t seed) {
    __atomic_store_n(&position, tl_scramble(seed), __ATOMIC_RELAXED);
}

static void set_default_seed(void) { set_seed(tl_entropy()); }

void tl_manual_seed(uint64_t seed) {
    tl_run_once(&default_seed_once, set_default_seed);
    set_seed(seed);
}

/* The fields of a generator. */
typedef struct generator {
    int64_t *seed, *draws;
} generator;

static tl_status open_generator(tl_call *call, tl_value value, generator *out) {
    tl_value *seed = tl_object_field(value.object, "seed"),
             *draws = tl_object_field(value.object, "draws");
    TL_REQUIRE(call, seed && draws && seed->tag == TL_TAG_INT && draws->tag == TL_TAG_INT,
               "expected a torch.Generator");
    if (value.counted->frozen) return tl_refuse(call, "the program uses a constant generator");
    *out = (generator){&seed->i, &draws->i};
    return TL_OK;
}

tl_status tl_next_random_stream(tl_call *call, tl_random_stream *stream) {
    int given = 0;
    while (given < call->arg_count && call->args[given].tag != TL_TAG_OBJECT) given++;
    uint64_t start;
    if (given < call->arg_count) {
        generator own;
        TL_TRY(open_generator(call, call->args[given], &own));
        start = tl_scramble((uint64_t)*own.seed) + (uint64_t)*own.draws * 4 * WEYL_STEP;
        *own.draws = tl_wrapping_add(*own.draws, 1);
    } else {
        tl_run_once(&default_seed_once, set_default_seed);
        start = __atomic_fetch_add(&position, 4 * WEYL_STEP, __ATOMIC_RELAXED);
    }
    for (uint64_t i = 0; i < 4; i++) stream->state[i] = tl_scramble(start + (i + 1) * WEYL_STEP);
    return TL_OK;
}

uint64_t tl_random_below(tl_random_stream *stream, uint64_t bound) {
    if (bound == 0) return tl_random_bits(stream);
    /* Dropping the lowest 2^64 mod bound draws leaves every remainder equally likely. */
    uint64_t bits = tl_random_bits(stream);
    while (bits < bound && bits < (0 - bound) % bound) bits = tl_random_bits(stream);
    return bits % bound;
}

static tl_status run_new_generator(tl_call *call) {
    const int64_t pytorchs_default_seed = 67280421310721;
    TL_TRY(tl_check_device(call, 0));
    tl_value made = TL_DO(call, "prim::CreateObject", tl_make_string(call, "torch.Generator"));
    TL_DO(call, "prim::SetAttr", made, tl_make_string(call, "seed"),
          tl_int(tl_arg_int_or(call, 1, pytorchs_default_seed)));
    TL_DO(call, "prim::SetAttr", made, tl_make_string(call, "draws"), tl_int(0));
    return tl_return(call, made);
}

/* Without a seed, it takes one from the process's generator and returns that. */
static tl_status run_seed_generator(tl_call *call) {
    generator own;
    TL_TRY(open_generator(call, call->args[0], &own));
    *own.draws = 0;
    if (call->arg_count > 1) {
        *own.seed = tl_arg_int(call, 1);
        return tl_return(call, call->args[0]);
    }
    tl_value seed =
        TL_DO(call, "item", TL_DO(call, "randint", tl_int(INT64_MAX), TL_INTS(call, 1)));
    if (call->status == TL_OK) *own.seed = seed.i;
    return tl_return(call, seed);
}

static tl_status run_initial_seed(tl_call *call) {
    return tl_return(call,
                     TL_DO(call, "prim::GetAttr", call->args[0], tl_make_string(call, "seed")));
}

static tl_status run_manual_seed(tl_call *call) {
    tl_manual_seed((uint64_t)tl_arg_int(call, 0));
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_DIRECT("aten::manual_seed(int seed) -> ()", TL_SIDE_EFFECT | TL_RANDOM, run_manual_seed)},
    {TL_DIRECT("aten::Generator(*, Device? device=None, int? seed=None) -> Generator", TL_RANDOM,
               run_new_generator)},
    {TL_DIRECT("aten::manual_seed.generator(Generator(a!) self, int seed) -> Generator(a!)",
               TL_RANDOM, run_seed_generator)},
    {TL_DIRECT("aten::seed(Generator(a!) self) -> int", TL_RANDOM, run_seed_generator)},
    {TL_DIRECT("aten::initial_seed(Generator self) -> int", TL_PURE, run_initial_seed)},
};
TL_OPERATORS(generators, rows);
