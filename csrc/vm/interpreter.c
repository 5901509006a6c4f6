/* Runs bytecode in frames, which hold all that a call changes and keep their plans between calls.
 */
#include "base/alloc.h"
#include "base/os/clock.h"
#include "base/watch.h"
#include "vm/autograd/tape.h"
#include "vm/code.h"
#include "vm/diagnostics.h"

/* A loop that does real work also has a POLL in every turn. */
enum { TURNS_PER_POLL = 64 };

typedef struct tl_frame {
    tl_exec exec; /* first, so that a compiled unit finds the frame by it */
    const tl_profiler *profiler;
    bool is_observed; /* by a profiler or a tape */
    tl_call_site *sites;
    tl_units units;
    tl_value registers[];
} tl_frame;

static void free_frame(const tl_code *code, tl_frame *frame) {
    if (!frame) return;
    tl_units_release(&frame->units);
    for (int i = 0; i < code->site_count; i++) tl_site_release(&frame->sites[i].site);
    tl_exec_release(&frame->exec);
    tl_free(frame);
}

void tl_free_idle_frames(tl_code *code) {
    for (int i = 0; i < TL_IDLE_FRAMES; i++) free_frame(code, code->idle_frames[i]);
}

static __attribute__((cold)) tl_status fail_at(tl_exec *exec, const tl_node *node,
                                               const tl_value *args, tl_status status) {
    if (status == TL_DECLINED)
        status = tl_fail(exec->err, TL_ERR_INTERNAL, "an operator outside a region declined");
    if (status != TL_ERR_INTERRUPTED) tl_locate_failure(exec->err, node, args);
    return status;
}

static tl_site *site_of(tl_exec *exec, int32_t index) {
    return &((tl_frame *)exec)->sites[index].site;
}

static tl_frame *take_frame(tl_code *code) {
    for (int i = 0; i < TL_IDLE_FRAMES; i++) {
        if (!__atomic_load_n(&code->idle_frames[i], __ATOMIC_RELAXED)) continue;
        tl_frame *idle = __atomic_exchange_n(&code->idle_frames[i], NULL, __ATOMIC_ACQUIRE);
        if (idle) return idle;
    }
    size_t value_count = (size_t)code->register_count + code->arg_count;
    size_t site_bytes = (size_t)code->site_count * sizeof(tl_call_site);
    tl_frame *frame = tl_calloc(1, sizeof *frame + value_count * sizeof(tl_value) + site_bytes);
    if (!frame) return NULL;
    tl_value *args = frame->registers + code->register_count;
    frame->sites = (tl_call_site *)(frame->registers + value_count);
    frame->units = (tl_units){.table = &code->units,
                              .host = {&frame->exec, frame->registers, site_of, fail_at}};
    for (int i = 0; i < code->constant_count; i++) frame->registers[i] = code->constants[i];
    for (int i = 0; i < code->site_count; i++) {
        const tl_node *node = code->sites[i].node;
        frame->sites[i] = code->sites[i];
        frame->sites[i].args = args;
        for (int k = 0; k < node->input_count; k++, args++)
            if (tl_input(node, k)->is_constant) *args = tl_input(node, k)->constant;
    }
    return frame;
}

static void give_frame_back(tl_code *code, tl_frame *frame) {
    for (int i = 0; i < TL_IDLE_FRAMES; i++) {
        tl_frame *none = NULL;
        if (__atomic_compare_exchange_n(&code->idle_frames[i], &none, frame, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
            return;
    }
    free_frame(code, frame);
}

/* Field by field: a value that was just stored in two pieces cannot be loaded in one without a
 * stall. */
static inline void assign(tl_value *to, const tl_value *from) {
    to->tag = from->tag;
    __asm__("" ::: "memory");
    to->i = from->i;
}

static inline void release_register(tl_value *value) {
    tl_value old = *value;
    value->tag = TL_TAG_NONE;
    tl_release(old);
}

static __attribute__((noinline)) tl_status call_observed(tl_frame *frame, tl_call_site *call) {
    tl_value *results = frame->registers + call->first_result;
    if (!frame->profiler)
        return tl_record_node(call->node, &call->site, &frame->exec, call->args, results);
    return tl_call_timed(frame->profiler, call->node, &call->site, &frame->exec, call->args,
                         results);
}

static inline tl_status call_site(tl_frame *frame, tl_call_site *call) {
    tl_value *registers = frame->registers, *args = call->args;
    const tl_call_operand *operand = call->operands, *end = operand + call->operand_count;
    for (; operand < end; operand++) assign(&args[operand->position], &registers[operand->source]);
    if (TL_UNLIKELY(frame->is_observed)) return call_observed(frame, call);
    TL_TRY(tl_site_call(&call->site, &frame->exec, args, registers + call->first_result));
    if (TL_UNLIKELY(frame->units.watched))
        tl_watch_call(&frame->units, call->node, args, registers + call->first_result);
    return TL_OK;
}

static tl_status interpret(const tl_code *code, tl_frame *frame, tl_value *result) {
    tl_value *r = frame->registers;
    const tl_host *host = frame->exec.host;
    const tl_watch *watch = tl_current_watch();
    int64_t turns_left = host && host->step_limit > 0 ? host->step_limit : INT64_MAX;
    /* Compiled code neither counts trips nor times its operators. */
    bool may_compile = turns_left == INT64_MAX && !frame->is_observed;
    for (const tl_instruction *next = code->instructions;;) {
        const tl_instruction *op = next++;
        switch ((tl_opcode)__builtin_expect(op->opcode, TL_OPCODE_CALL)) {
        case TL_OPCODE_CALL: {
            tl_call_site *call = &frame->sites[op->b];
            tl_status status = call_site(frame, call);
            if (TL_UNLIKELY(status != TL_OK))
                return fail_at(&frame->exec, call->node, call->args, status);
            for (int i = 0; i < call->release_count; i++) release_register(&r[call->releases[i]]);
            break;
        }
        case TL_OPCODE_REGION: {
            tl_call_site *call = &frame->sites[op->b];
            tl_status status = call_site(frame, call);
            if (TL_LIKELY(status == TL_OK)) next = code->instructions + op->target;
            else if (status != TL_DECLINED)
                return fail_at(&frame->exec, call->node, call->args, status);
            break;
        }
        case TL_OPCODE_MOVE:
            assign(&r[op->a], &r[op->b]);
            r[op->b].tag = TL_TAG_NONE;
            break;
        case TL_OPCODE_COPY: r[op->a] = tl_retain(r[op->b]); break;
        case TL_OPCODE_COPY_SCALAR:
            if (TL_LIKELY(!tl_is_counted(r[op->b]))) assign(&r[op->a], &r[op->b]);
            else r[op->a] = tl_none();
            break;
        case TL_OPCODE_RELEASE: release_register(&r[op->a]); break;
        case TL_OPCODE_JUMP: next = code->instructions + op->target; break;
        case TL_OPCODE_JUMP_UNLESS:
            if (!r[op->b].i) next = code->instructions + op->target;
            break;
        case TL_OPCODE_LOOP_ENTER:
            r[op->a] = tl_int(0);
            if (!r[op->b].i || r[op->c].i <= 0) next = code->instructions + op->target;
            break;
        case TL_OPCODE_LOOP_NEXT:
            if (TL_UNLIKELY(--turns_left == 0))
                return tl_fail(frame->exec.err, TL_ERR_RUNTIME,
                               "the run has reached its limit of loop turns");
            if (++r[op->a].i >= r[op->c].i || !r[op->b].i) break;
            next = code->instructions + op->target;
            if (turns_left % TURNS_PER_POLL == 0) TL_TRY(tl_poll_watch(watch, frame->exec.err));
            break;
        case TL_OPCODE_UNIT: {
            const tl_node *node;
            tl_status status = may_compile ? tl_run_unit(&frame->units, op->b, &node) : TL_DECLINED;
            if (status == TL_OK)
                next = code->instructions + (node ? code->starts[node->id] : op->target);
            else if (status != TL_DECLINED) return status;
            break;
        }
        case TL_OPCODE_POLL: TL_TRY(tl_poll_watch(watch, frame->exec.err)); break;
        case TL_OPCODE_RETURN:
            *result = r[op->b];
            r[op->b].tag = TL_TAG_NONE;
            return TL_OK;
#define SCALAR_CASE(opcode, name, make, expression)                                                \
    case TL_OPCODE_##opcode: {                                                                     \
        const tl_value x = r[op->b], y = r[op->c];                                                 \
        (void)y;                                                                                   \
        r[op->a] = make(expression);                                                               \
        break;                                                                                     \
    }
            TL_SCALAR_OPCODES(SCALAR_CASE)
        default: __builtin_unreachable();
        }
    }
}

tl_status tl_run_code(tl_code *code, tl_value root, const tl_value *args, const tl_run *how,
                      tl_value *result, tl_error *err) {
    tl_frame *frame = take_frame(code);
    if (TL_UNLIKELY(!frame)) {
        for (int i = 1; how->takes_args && i < code->parameter_count; i++) tl_release(args[i - 1]);
        return tl_fail_memory(err);
    }
    frame->exec.err = err;
    frame->exec.host = how->host;
    frame->exec.recorder = how->tape ? &how->tape->recorder : NULL;
    frame->profiler = how->profiler;
    frame->is_observed = how->profiler || how->tape;
    tl_value *parameters = frame->registers + code->constant_count;
    parameters[0] = tl_retain(root);
    for (int i = 1; i < code->parameter_count; i++)
        parameters[i] = how->takes_args ? args[i - 1] : tl_retain(args[i - 1]);
    tl_status status = interpret(code, frame, result);
    frame->units.watched = NULL;
    for (int i = code->constant_count; status != TL_OK && i < code->register_count; i++)
        release_register(&frame->registers[i]);
    give_frame_back(code, frame);
    return status;
}
