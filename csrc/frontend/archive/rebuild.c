#include "frontend/archive/rebuild.h"

#include <string.h>

#include "base/os/numbers.h"
#include "frontend/packed_state.h"
#include "ir/script.h"

/* `arguments` fits the row's pattern. */
typedef tl_status rebuild_function(const tl_list *arguments, tl_value *out, tl_error *err);

typedef struct rebuilder_row {
    const char *name;
    rebuild_function *rebuild;
    const char *pattern; /* see `fits` */
    tl_dtype dtype;      /* of a storage's class, which has no function */
} rebuilder_row;

/* Whether a tuple starts with items of these kinds: Tensor, int, float, string, parenthesised,
 * list, or '?' for any. */
static bool fits(tl_value tuple, const char *pattern) {
    static const char letters[TL_TAG_COUNT] = {
        [TL_TAG_TENSOR] = 'T', [TL_TAG_INT] = 'i',   [TL_TAG_FLOAT] = 'f',
        [TL_TAG_STRING] = 's', [TL_TAG_TUPLE] = 'p', [TL_TAG_LIST] = 'l'};
    if (tuple.tag != TL_TAG_TUPLE || tuple.list->count < (int64_t)strlen(pattern)) return false;
    for (int i = 0; pattern[i]; i++)
        if (pattern[i] != '?' && pattern[i] != letters[tuple.list->items[i].tag]) return false;
    return true;
}

static tl_status pass_on(tl_value value, tl_value *out) {
    *out = tl_retain(value);
    return TL_OK;
}

static tl_status first_argument(const tl_list *arguments, tl_value *out, tl_error *err) {
    (void)err;
    return pass_on(arguments->items[0], out);
}

static tl_status rebuild_dict(const tl_list *arguments, tl_value *out, tl_error *err) {
    if (arguments->count > 0) return tl_fail_damaged(err, "an OrderedDict has arguments");
    return tl_dict_new(out, err);
}

static tl_status rebuild_device(const tl_list *arguments, tl_value *out, tl_error *err) {
    (void)arguments;
    return tl_device_new("cpu", out, err);
}

static tl_status rebuild_complex(const tl_list *arguments, tl_value *out, tl_error *err) {
    return tl_complex_new(arguments->items[0].f, arguments->items[1].f, out, err);
}

static bool read_dims(const tl_list *tuple, int64_t *dims) {
    for (int64_t d = 0; d < tuple->count; d++) {
        if (tuple->items[d].tag != TL_TAG_INT || tuple->items[d].i < 0) return false;
        dims[d] = tuple->items[d].i;
    }
    return true;
}

static bool has_flag(const tl_list *arguments, const char *name) {
    enum { FLAGS = 6 };
    if (arguments->count <= FLAGS || arguments->items[FLAGS].tag != TL_TAG_DICT) return false;
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(arguments->items[FLAGS].dict, &at));)
        if (entry->key.tag == TL_TAG_STRING && tl_string_is(entry->key.string, name)) return true;
    return false;
}

/* PyTorch saves a conjugate or negative view as a mark on the plain elements. Ours are copies. */
static tl_status apply_signs(tl_tensor *tensor, bool conjugate, bool negate, tl_error *err) {
    enum { SIGN_BIT = 0x80 };
    tl_dtype dtype = tensor->layout.dtype;
    if (!tl_dtype_is_inexact(dtype))
        return tl_fail(err, TL_ERR_UNSUPPORTED, "the file holds a negative view of integers");
    tl_tensor *copy;
    TL_TRY(tl_tensor_new(&tensor->layout, &copy, err));
    uint8_t *bytes = (uint8_t *)copy->data;
    if (copy->storage->bytes) memcpy(bytes, tensor->data, (size_t)copy->storage->bytes);
    int64_t size = tl_dtype_size(tl_dtype_real(dtype));
    for (int64_t part = 0; part < copy->storage->bytes / size; part++)
        if (negate != (conjugate && tl_dtype_is_complex(dtype) && part % 2))
            bytes[(part + 1) * size - 1] ^= SIGN_BIT;
    tl_status status = tl_tensor_rebind(tensor, copy, err);
    tl_tensor_release(copy);
    return status;
}

static tl_status rebuild_tensor(const tl_list *arguments, tl_value *out, tl_error *err) {
    const tl_tensor *flat = arguments->items[0].tensor;
    const tl_list *sizes = arguments->items[2].list, *strides = arguments->items[3].list;
    TL_TRY(tl_check_rank(sizes->count, err));
    tl_layout layout = {.dtype = flat->layout.dtype, .rank = (int32_t)sizes->count};
    int64_t offset;
    if (strides->count != sizes->count || !read_dims(sizes, layout.sizes) ||
        !read_dims(strides, layout.strides) ||
        !tl_checked_mul(arguments->items[1].i, tl_dtype_size(layout.dtype), &offset))
        return tl_fail_damaged(err, "a tensor's layout is malformed");
    /* A tensor with no elements may start anywhere. */
    tl_tensor *tensor;
    tl_status status =
        tl_tensor_over(flat->storage, TL_MIN(offset, flat->storage->bytes), &layout, &tensor, err);
    if (status == TL_ERR_MEMORY) return status;
    if (status != TL_OK) return tl_fail_damaged(err, "a tensor does not fit its storage");
    bool conjugate = has_flag(arguments, "conj"), negate = has_flag(arguments, "neg");
    if (conjugate || negate) status = apply_signs(tensor, conjugate, negate, err);
    if (status == TL_OK) *out = tl_tensor_value(tensor);
    else tl_tensor_release(tensor);
    return status;
}

/* After the tensor's layout come its scheme, scale, zero point and perhaps axis. */
static tl_status rebuild_quantized(const tl_list *arguments, tl_value *out, tl_error *err) {
    const tl_list *scheme = arguments->items[4].list;
    if (scheme->count == 0) return tl_fail_damaged(err, "a quantised tensor has no scheme");
    tl_value integers;
    TL_TRY(rebuild_tensor(arguments, &integers, err));
    tl_status status =
        tl_rebuild_quantized(integers.tensor, scheme->items + 1, scheme->count - 1, out, err);
    tl_release(integers);
    return status;
}

/* A tensor with Python attributes: the function, torch.Tensor, its arguments, the attributes. */
static tl_status rebuild_from_type(const tl_list *arguments, tl_value *out, tl_error *err) {
    return tl_rebuild(arguments->items[0], arguments->items[2], out, err);
}

static const rebuilder_row rows[] = {
    {"torch._utils._rebuild_tensor_v2", .rebuild = rebuild_tensor, "Tipp"},
    {"torch._utils._rebuild_tensor", .rebuild = rebuild_tensor, "Tipp"},
    {"torch._utils._rebuild_qtensor", .rebuild = rebuild_quantized, "Tippp"},
    {"torch.per_tensor_affine", .rebuild = first_argument, "T"},
    {"torch.per_channel_affine", .rebuild = first_argument, "T"},
    {"torch.per_channel_affine_float_qparams", .rebuild = first_argument, "T"},
    {"torch._utils._rebuild_parameter", .rebuild = first_argument, "T"},
    {"torch._utils._rebuild_parameter_with_state", .rebuild = first_argument, "T"},
    {"torch._tensor._rebuild_from_type_v2", .rebuild = rebuild_from_type, "?ip"},
    {"torch.Tensor", .rebuild = first_argument, "T"},
    {"torch.Size", .rebuild = first_argument, "p"},
    {"torch.device", .rebuild = rebuild_device, "s"},
    {"torch.jit._pickle.build_intlist", .rebuild = first_argument, "l"},
    {"torch.jit._pickle.build_doublelist", .rebuild = first_argument, "l"},
    {"torch.jit._pickle.build_boollist", .rebuild = first_argument, "l"},
    {"torch.jit._pickle.build_tensorlist", .rebuild = first_argument, "l"},
    {"torch.jit._pickle.restore_type_tag", .rebuild = first_argument, "?s"},
    {"collections.OrderedDict", .rebuild = rebuild_dict, ""},
    {"builtins.complex", .rebuild = rebuild_complex, "ff"},
    {"__builtin__.complex", .rebuild = rebuild_complex, "ff"},
    {"torch.FloatStorage", .dtype = TL_FLOAT32},
    {"torch.DoubleStorage", .dtype = TL_FLOAT64},
    {"torch.HalfStorage", .dtype = TL_FLOAT16},
    {"torch.BFloat16Storage", .dtype = TL_BFLOAT16},
    {"torch.LongStorage", .dtype = TL_INT64},
    {"torch.IntStorage", .dtype = TL_INT32},
    {"torch.ShortStorage", .dtype = TL_INT16},
    {"torch.CharStorage", .dtype = TL_INT8},
    {"torch.ByteStorage", .dtype = TL_UINT8},
    {"torch.UInt16Storage", .dtype = TL_UINT16},
    {"torch.UInt32Storage", .dtype = TL_UINT32},
    {"torch.UInt64Storage", .dtype = TL_UINT64},
    {"torch.QInt8Storage", .dtype = TL_INT8},
    {"torch.QUInt8Storage", .dtype = TL_UINT8},
    {"torch.QInt32Storage", .dtype = TL_INT32},
    {"torch.BoolStorage", .dtype = TL_BOOL},
    {"torch.ComplexFloatStorage", .dtype = TL_COMPLEX64},
    {"torch.ComplexDoubleStorage", .dtype = TL_COMPLEX128},
};

static const rebuilder_row *row_of(tl_value rebuilder) {
    bool exists = rebuilder.tag == TL_TAG_INT && (uint64_t)rebuilder.i < TL_COUNT_OF(rows);
    return exists ? &rows[rebuilder.i] : NULL;
}

/* What is built with one of these names is refused only if the program reads it. */
static tl_status refuse_name(const char *name, tl_value *out, tl_error *err) {
    static const struct {
        const char *part, *label;
    } known[] = {
        {"torch.per_", "a tensor of a missing quantisation scheme"},
        {"_rebuild_sparse_tensor", "a sparse tensor"},
        {"serialization._get_layout", "a sparse tensor"},
        {"_rebuild_nested_tensor", "a nested tensor"},
        {"_rebuild_meta_tensor", "a tensor on the meta device"},
        {"_rebuild_wrapper_subclass", "a subclass of Tensor"},
        {"_rebuild_tensor_v3", "a tensor of a missing dtype"},
        {"torch.float", "a tensor of a missing dtype"},
        {"torch.uint", "a tensor of a missing dtype"},
        {"Storage", "a tensor of a missing dtype"},
        {"distributed.rpc.rref", "a reference to a remote object"},
    };
    for (size_t i = 0; i < TL_COUNT_OF(known); i++) {
        if (strncmp(name, "torch.", strlen("torch.")) != 0 || !strstr(name, known[i].part))
            continue;
        char label[160];
        tl_format(label, sizeof label, "%s (%s)", known[i].label, name);
        return tl_refused_value_new(label, NULL, out, err);
    }
    if (strstr(name, "LoweredModule"))
        return tl_fail(err, TL_ERR_FORMAT,
                       "the model has been lowered to a delegate (%s), whose code stands in the "
                       "place of its TorchScript: save the module from before to_backend",
                       name);
    return tl_fail(err, TL_ERR_FORMAT,
                   "a pickle in the file names the Python object %s. tvmlite reads data only, and "
                   "never imports or calls what a file names",
                   name);
}

tl_status tl_find_rebuilder(const char *name, tl_value *rebuilder, tl_error *err) {
    for (size_t i = 0; i < TL_COUNT_OF(rows); i++) {
        if (strcmp(rows[i].name, name) != 0) continue;
        *rebuilder = tl_int((int64_t)i);
        return TL_OK;
    }
    return refuse_name(name, rebuilder, err);
}

tl_status tl_rebuild(tl_value rebuilder, tl_value arguments, tl_value *out, tl_error *err) {
    if (tl_is_refused_value(rebuilder)) return pass_on(rebuilder, out);
    if (fits(arguments, "?") && tl_is_refused_value(arguments.list->items[0]))
        return pass_on(arguments.list->items[0], out);
    const rebuilder_row *row = row_of(rebuilder);
    if (!row || !row->rebuild) return tl_fail_damaged(err, "a pickle calls what is no function");
    if (!fits(arguments, row->pattern))
        return tl_fail_damaged(err, "a pickle gives %s the wrong arguments", row->name);
    return row->rebuild(arguments.list, out, err);
}

static tl_status flat_tensor(tl_storage *storage, tl_dtype dtype, tl_value *out, tl_error *err) {
    tl_layout layout = {dtype, 1, {storage->bytes / tl_dtype_size(dtype)}, {1}};
    tl_tensor *tensor;
    TL_TRY(tl_tensor_over(storage, 0, &layout, &tensor, err));
    *out = tl_tensor_value(tensor);
    return TL_OK;
}

/* The id is ("storage", class, key, device, count). The bytes are the same on every device. */
tl_status tl_rebuild_storage(tl_zip *zip, const char *folder, tl_value id, tl_value *out,
                             tl_error *err) {
    tl_value kind = fits(id, "s?ssi") ? id.list->items[1] : tl_none();
    if (tl_is_refused_value(kind)) return pass_on(kind, out);
    const rebuilder_row *row = row_of(kind);
    if (!row || row->rebuild) return tl_fail_damaged(err, "a pickle names a storage wrongly");
    const char *key = id.list->items[2].string->bytes;
    int64_t count = id.list->items[4].i;
    const tl_record *record = tl_zip_find(zip, "%s/%s", folder, key);
    if (count > (record ? record->size / tl_dtype_size(row->dtype) : 0)) {
        if (tl_string_is(id.list->items[3].string, "meta"))
            return tl_refused_value_new("a tensor on the meta device", NULL, out, err);
        return tl_fail_damaged(err, "its record '%s/%s' is %s", folder, key,
                               record ? "too short for its tensor" : "missing");
    }
    tl_storage *storage;
    TL_TRY(record ? tl_zip_storage(zip, record, &storage, err) : tl_storage_new(0, &storage, err));
    tl_status status = flat_tensor(storage, row->dtype, out, err);
    if (!record) tl_storage_release(storage);
    return status;
}
