/* A libFuzzer target: loads its input as a .tvml file with the sizes and checksums put right, runs
 * every method of what is accepted under a step and a memory cap, and saves it again. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/threads.h"
#include "format/encoder.h"
#include "format/open.h"

enum {
    MOST_STEPS = 200,
    MOST_BYTES = 1 << 20,
    MOST_DEPTH = 4,
    VERSION_OFFSET = 8,
    DATA_SIZE_OFFSET = 24
};

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *file, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *file, size_t size, size_t capacity);

static tl_error err;

static bool ignore_bytes(void *data, const void *bytes, size_t length) {
    return data || bytes || !length;
}

static bool ignore_text(void *data, const char *text, size_t length) {
    return ignore_bytes(data, text, length);
}

static tl_value make_tensor(int variant) {
    static const struct {
        int rank;
        int64_t sizes[4];
    } shapes[] = {{2, {2, 3}}, {4, {1, 2, 5, 5}}};
    tl_layout layout;
    tl_contiguous_layout(&layout, TL_FLOAT32, shapes[variant].rank, shapes[variant].sizes);
    tl_tensor *tensor;
    if (tl_tensor_new(&layout, &tensor, &err) != TL_OK) return tl_none();
    for (int64_t i = 0; i < tl_numel(&layout); i++) ((float *)tensor->data)[i] = (float)(i % 5 - 1);
    return tl_tensor_value(tensor);
}

/* None where there is nothing better; operators check what they are given. */
static tl_value make_value(const tl_type *type, int variant, int depth) {
    tl_value value = tl_none();
    if (depth > MOST_DEPTH) return value;
    switch (type->kind) {
    case TL_TYPE_BOOL: return tl_bool(variant);
    case TL_TYPE_INT:
    case TL_TYPE_NUMBER: return tl_int(1 + variant);
    case TL_TYPE_FLOAT: return tl_float(0.5);
    case TL_TYPE_TENSOR: return make_tensor(variant);
    case TL_TYPE_STRING: (void)tl_string_new("a", 1, &value, &err); return value;
    case TL_TYPE_DICT: (void)tl_dict_new(&value, &err); return value;
    case TL_TYPE_UNION: return make_value(type->items[variant % type->count], variant, depth + 1);
    case TL_TYPE_LIST: (void)tl_list_new(2, &value, &err); break;
    case TL_TYPE_TUPLE: (void)tl_tuple_new(type->count, &value, &err); break;
    default: return value;
    }
    for (int64_t i = 0; !tl_is_none(value) && i < value.list->count; i++)
        value.list->items[i] = make_value(type->items[i % type->count], variant, depth + 1);
    return value;
}

/* A default is the file's way to choose an argument. A tensor is copied, so it can be written. */
static tl_value writable(tl_value value) {
    tl_storage *storage;
    if (!tl_is_tensor(value) || tl_storage_new(value.tensor->storage->bytes, &storage, &err))
        return tl_retain(value);
    const tl_tensor *source = value.tensor;
    memcpy(storage->data, source->storage->data, (size_t)storage->bytes);
    tl_tensor *copy;
    tl_status status =
        tl_tensor_over(storage, source->data - source->storage->data, &source->layout, &copy, &err);
    tl_storage_release(storage);
    return status == TL_OK ? tl_tensor_value(copy) : tl_none();
}

static void run(tl_instance *instance, int index, int variant) {
    static const tl_host host = {
        .print = ignore_text, .warn = ignore_text, .step_limit = MOST_STEPS};
    const tl_method *method = tl_instance_program(instance)->methods[index].method;
    tl_value args, result;
    if (tl_list_new(method->argument_count, &args, &err) != TL_OK) return;
    for (int i = 0; i < method->argument_count; i++) {
        const tl_argument *argument = &method->arguments[i];
        args.list->items[i] = argument->has_default ? writable(argument->default_value)
                                                    : make_value(argument->type, variant, 0);
    }
    if (tl_instance_call(instance, index, args.list->items, &host, NULL, &result, &err) == TL_OK)
        tl_release(result);
    tl_release(args);
}

static void seal(uint8_t *file, size_t size) {
    size_t room = size - TL_HEADER_BYTES - TL_TRAILER_BYTES;
    uint64_t data_bytes;
    memcpy(&data_bytes, file + DATA_SIZE_OFFSET, sizeof data_bytes);
    data_bytes = TL_MIN(data_bytes, room);
    size_t program_bytes = room - data_bytes;
    uint8_t *program = file + TL_HEADER_BYTES;
    tl_header header = {(int64_t)program_bytes, (int64_t)data_bytes,
                        tl_crc32(0, program, program_bytes),
                        file[VERSION_OFFSET] == 1 ? 1 : TL_FORMAT_VERSION};
    tl_encode_header(&header, file);
    uint32_t checksum = tl_crc32(0, program + program_bytes, data_bytes);
    memcpy(program + room, &checksum, sizeof checksum);
}

/* A program can make a container hold itself, which counting references never frees. So the leak
 * sanitizer is off, and what must leave nothing behind is a file that is refused. */
static void exercise(const uint8_t *file, size_t size) {
    tl_instance *instance, *copy;
    tl_pool_trim();
    int64_t live = tl_live_allocation_count();
    if (tl_open_model(&(tl_file_source){.bytes = file, .size = (int64_t)size},
                      &TL_DEFAULT_BUILD_OPTIONS, &instance, &err)) {
        tl_pool_trim();
        if (tl_live_allocation_count() != live) abort();
        return;
    }
    for (int variant = 0; variant < 2; variant++)
        for (int i = 0; i < tl_instance_program(instance)->method_count; i++)
            run(instance, i, variant);
    (void)tl_save(instance, &(tl_file_sink){.write = ignore_bytes}, &err);
    if (tl_instance_copy(instance, &copy, &err) == TL_OK) tl_instance_free(copy);
    tl_instance_free(instance);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    if (size < TL_HEADER_BYTES + TL_TRAILER_BYTES) return 0;
    if (tl_initialize(&err) != TL_OK) abort();
    tl_set_thread_count(1);
    tl_limit_allocation_size(MOST_BYTES);
    uint8_t *file = malloc(size);
    if (!file) abort();
    memcpy(file, input, size);
    seal(file, size);
    exercise(file, size);
    free(file);
    return 0;
}

/* Where the strings end, if each is shorter than 16384 bytes and there are fewer than 128. */
static size_t skip_strings(const uint8_t *file, size_t size) {
    size_t at = TL_HEADER_BYTES + 1;
    for (int left = file[TL_HEADER_BYTES]; left > 0 && at + 1 < size; left--)
        at +=
            file[at] < 0x80 ? 1U + file[at] : 2U + (file[at] & 0x7f) + ((size_t)file[at + 1] << 7);
    return at;
}

/* Flipping bytes seldom makes the numbers that overflow an index, so half of the mutations put one
 * of those, or a small one, in the place of a number; by preference, of an int constant. */
size_t LLVMFuzzerCustomMutator(uint8_t *file, size_t size, size_t capacity, unsigned seed) {
    static const int powers[] = {8, 16, 20, 31, 32, 33, 62, 63, 64, 64};
    size_t begin = size > TL_HEADER_BYTES ? skip_strings(file, size) : size;
    if (begin + 1 >= size || rand_r(&seed) % 2) return LLVMFuzzerMutate(file, size, capacity);
    size_t at = begin;
    for (int tries = rand_r(&seed) % 3 ? 64 : 1; tries > 0; tries--) {
        at = begin + (size_t)rand_r(&seed) % (size - begin);
        if (file[at - 1] == TL_CODE_INT) break;
    }
    size_t end = at + 1;
    while (end < size && file[end - 1] >= 0x80) end++;
    uint64_t number = (uint64_t)rand_r(&seed) % 16;
    if (rand_r(&seed) % 2)
        number = (UINT64_MAX >> (64 - powers[rand_r(&seed) % TL_COUNT_OF(powers)])) - number % 4;
    tl_text bytes = {0};
    tl_put_number(&bytes, number);
    if (!bytes.failed && size - (end - at) + bytes.length <= capacity) {
        memmove(file + at + bytes.length, file + end, size - end);
        memcpy(file + at, bytes.bytes, bytes.length);
        size = size - (end - at) + bytes.length;
    }
    tl_text_release(&bytes);
    return size;
}
