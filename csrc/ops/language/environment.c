/* Devices, and the questions that have one answer here: every tensor is dense and on the CPU, and
 * autocast and the profiler are off. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/compose.h"
#include "ops/language/text.h"

#define RANGE_CLASS "__torch__.torch.classes.profiler._RecordFunction"

static tl_status run_answer(tl_call *call) {
    return call->result_count ? tl_return(call, *(const tl_value *)call->op->data) : TL_OK;
}

static tl_status run_device_of(tl_call *call) {
    return tl_device_new("cpu", &call->results[0], call->err);
}

static bool is_device_type(const char *name, size_t length) {
    static const char *const types[] = {"cpu",    "cuda",   "ipu",   "xpu",  "mkldnn",
                                        "opengl", "opencl", "ideep", "hip",  "ve",
                                        "fpga",   "maia",   "xla",   "lazy", "vulkan",
                                        "mps",    "meta",   "hpu",   "mtia", "privateuseone"};
    for (size_t i = 0; i < TL_COUNT_OF(types); i++)
        if (strlen(types[i]) == length && !memcmp(types[i], name, length)) return true;
    return false;
}

static bool is_device_name(const char *name) {
    size_t type = strcspn(name, ":");
    if (!is_device_type(name, type)) return false;
    if (!name[type]) return true;
    const char *index = name + type + 1;
    size_t digits = strspn(index, "0123456789");
    return digits > 0 && !index[digits] && (index[0] != '0' || digits == 1);
}

static tl_status run_device(tl_call *call) {
    const char *name = tl_arg_string(call, 0);
    char indexed[64];
    if (call->arg_count > 1) {
        (void)snprintf(indexed, sizeof indexed, "%.32s:%" PRId64, name, tl_arg_int(call, 1));
        name = indexed;
    }
    TL_REQUIRE(call, is_device_name(name), "Invalid device string: '%s'", name);
    return tl_device_new(name, &call->results[0], call->err);
}

static tl_status run_device_type(tl_call *call) {
    const char *name = tl_arg_string(call, 0);
    return tl_return_bytes(call, name, (int64_t)strcspn(name, ":"));
}

static tl_status run_device_index(tl_call *call) {
    const char *colon = strchr(tl_arg_string(call, 0), ':');
    return colon ? tl_return(call, tl_int(strtoll(colon + 1, NULL, 10))) : TL_OK;
}

static tl_status run_autocast_dtype(tl_call *call) {
    return tl_return(call,
                     tl_int(tl_string_is(call->args[0].string, "cpu") ? TL_BFLOAT16 : TL_FLOAT16));
}

/* No profiler listens, so a range's handle holds nothing. */
static tl_status run_enter_range(tl_call *call) {
    return tl_return(call, TL_DO(call, "prim::CreateObject", tl_make_string(call, RANGE_CLASS)));
}

static tl_status run_enter_old_range(tl_call *call) {
    return tl_return(call, TL_DO(call, "zeros", TL_INTS(call, 1), tl_int(TL_UINT8)));
}

static tl_status run_save(tl_call *call) {
    return tl_refuse(call,
                     "torch.save is not supported: return the value, and save it in the caller");
}

static const tl_value yes = {.tag = TL_TAG_BOOL, .i = 1}, no = {.tag = TL_TAG_BOOL, .i = 0},
                      strided = {.tag = TL_TAG_INT, .i = 0},
                      no_index = {.tag = TL_TAG_INT, .i = -1};

#define QUERY (TL_NEVER_RAISES | TL_METADATA_ONLY)
#define ANSWER(schema, value)                                                                      \
    { TL_DIRECT(schema, QUERY, run_answer), .data = &(value), .facts.traits = TL_IGNORES_TENSORS }
#define NO_TENSOR_IS(name) ANSWER(name "(Tensor a) -> bool", no)

static const tl_op rows[] = {
    {TL_DIRECT("prim::device(Tensor a) -> Device", QUERY, run_device_of),
     .facts.traits = TL_IGNORES_TENSORS},
    {TL_DIRECT("aten::device(str a) -> Device", TL_PURE, run_device)},
    {TL_DIRECT("aten::device.with_index(str type, int index) -> Device", TL_PURE, run_device)},
    {TL_DIRECT("prim::type(Device self) -> str", TL_NEVER_RAISES, run_device_type)},
    {TL_DIRECT("prim::index(Device self) -> int?", TL_NEVER_RAISES, run_device_index)},
    {TL_DIRECT("aten::get_autocast_dtype(str device_type) -> ScalarType", TL_NEVER_RAISES,
               run_autocast_dtype)},
    {TL_DIRECT("profiler::_record_function_enter_new(str name, str? args=None) -> " RANGE_CLASS,
               QUERY, run_enter_range)},
    {TL_DIRECT("profiler::_record_function_exit._RecordFunction(" RANGE_CLASS " record) -> ()",
               QUERY, run_answer)},
    {TL_DIRECT("profiler::_record_function_enter(str name, str? args=None) -> Tensor",
               TL_NEVER_RAISES, run_enter_old_range)},
    {TL_DIRECT("profiler::_record_function_exit(Tensor handle) -> ()", QUERY, run_answer)},
    {TL_DIRECT("aten::save(t item, str filename) -> ()", TL_SIDE_EFFECT, run_save)},
    ANSWER("aten::cudnn_is_acceptable(Tensor self) -> bool", no),
    ANSWER("aten::is_inference(Tensor self) -> bool", no),
    ANSWER("aten::is_autocast_enabled() -> bool", no),
    ANSWER("aten::is_autocast_cpu_enabled() -> bool", no),
    ANSWER("aten::_get_tracing_state() -> bool", no),
    ANSWER("aten::is_scripting() -> bool", yes),
    ANSWER("aten::has_torch_function(...) -> bool", no),
    ANSWER("prim::layout(Tensor a) -> Layout", strided),
    ANSWER("aten::get_device(Tensor self) -> int", no_index),
    ANSWER("prim::is_cpu(Tensor a) -> bool", yes),
    ANSWER("aten::is_pinned(Tensor self, Device? device=None) -> bool", no),
    NO_TENSOR_IS("aten::is_conj"),
    NO_TENSOR_IS("aten::is_neg"),
    NO_TENSOR_IS("prim::is_sparse"),
    NO_TENSOR_IS("prim::is_sparse_csr"),
    NO_TENSOR_IS("prim::is_mkldnn"),
    NO_TENSOR_IS("prim::is_cuda"),
    NO_TENSOR_IS("prim::is_mps"),
    NO_TENSOR_IS("prim::is_meta"),
    NO_TENSOR_IS("prim::is_xla"),
    NO_TENSOR_IS("prim::is_xpu"),
    NO_TENSOR_IS("prim::is_ipu"),
    NO_TENSOR_IS("prim::is_mtia"),
    NO_TENSOR_IS("prim::is_maia"),
    NO_TENSOR_IS("prim::is_vulkan"),
};
TL_OPERATORS(environment, rows);
