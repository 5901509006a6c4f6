/* libFuzzer targets for the readers of PyTorch's files. FUZZ_READER chooses one:
 *
 * - zip: the input is an archive. Every record is read, as bytes, as a storage and as an archive.
 * - pickle: the input is a data.pkl, beside one storage.
 * - json: the input is JSON.
 * - source, export: the input is a model's records, each after a line "\n#@ <name>\n", so that text
 *   can grow and shrink. They are zipped, and opened as a user's file would be. The two differ in
 *   their seeds, which are TorchScript or exported programs. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/threads.h"
#include "format/open.h"
#include "frontend/archive/json.h"
#include "frontend/archive/pickle.h"
#include "values/walk.h"

enum { MOST_BYTES = 4 << 20, MOST_RECORDS = 64, MOST_NAME_BYTES = 200 };

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

static tl_error err;

typedef struct zip_writer {
    tl_text file, directory;
} zip_writer;

static void put_number(tl_text *text, uint64_t number, size_t length) {
    tl_text_append(text, &number, length);
}

static void put_zeros(tl_text *text, size_t length) {
    while (length-- > 0) put_number(text, 0, 1);
}

/* Only what the reader looks at is filled in. */
static void add_record(zip_writer *zip, const char *name, size_t name_length, const void *bytes,
                       size_t size) {
    tl_text_put(&zip->directory, "PK\1\2");
    put_zeros(&zip->directory, 16);
    put_number(&zip->directory, size << 32 | size, 8);
    put_number(&zip->directory, name_length, 2);
    put_zeros(&zip->directory, 12);
    put_number(&zip->directory, zip->file.length, 4);
    tl_text_append(&zip->directory, name, name_length);
    tl_text_put(&zip->file, "PK\3\4");
    put_zeros(&zip->file, 26);
    tl_text_append(&zip->file, bytes, size);
}

/* The caller releases `file`. */
static tl_file_source finish_zip(zip_writer *zip) {
    size_t offset = zip->file.length;
    tl_text_append(&zip->file, tl_text_string(&zip->directory), zip->directory.length);
    tl_text_put(&zip->file, "PK\5\6");
    put_zeros(&zip->file, 8);
    put_number(&zip->file, offset << 32 | zip->directory.length, 8);
    put_zeros(&zip->file, 2);
    tl_text_release(&zip->directory);
    return (tl_file_source){(const uint8_t *)zip->file.bytes, .size = (int64_t)zip->file.length};
}

static void fuzz_zip(const uint8_t *input, size_t size) {
    tl_zip *zip;
    if (tl_zip_open(&(tl_file_source){input, .size = (int64_t)size}, &zip, &err) != TL_OK) return;
    for (const tl_record *record = NULL; (record = tl_zip_next(zip, "", record));) {
        tl_arena arena = {0};
        const char *bytes;
        tl_storage *storage;
        tl_zip *inner;
        if (record->size > MOST_BYTES) continue;
        if (tl_zip_read(zip, record, &arena, &bytes, &err) == TL_OK &&
            tl_zip_storage(zip, record, &storage, &err) == TL_OK &&
            memcmp(bytes, storage->data, (size_t)record->size) != 0)
            abort();
        if (tl_zip_open_inner(zip, record, &inner, &err) == TL_OK) tl_zip_close(inner);
        tl_arena_release(&arena);
    }
    tl_zip_close(zip);
}

static tl_status keep_state(void *data, tl_value object, tl_value state, tl_error *error) {
    (void)data;
    tl_value name = {.tag = TL_TAG_STRING, .string = object.object->class_name};
    return tl_dict_set(object.object->fields, name, state, error);
}

static tl_status name_member(void *data, tl_string *class_name, tl_value value, tl_value *member,
                             tl_error *error) {
    (void)data, (void)value;
    return tl_object_new(TL_TAG_ENUM, class_name, member, error);
}

/* Reads the last element of each tensor. */
static void touch_tensors(tl_value value) {
    static volatile char last;
    tl_value parts;
    if (tl_dict_new(&parts, &err) != TL_OK) return;
    (void)tl_gather_parts(value, parts.dict, &err);
    const tl_dict_entry *part;
    int64_t low, high;
    for (int64_t at = 0; (part = tl_dict_next(parts.dict, &at));)
        if (tl_is_tensor(part->value) && tl_byte_extent(&part->value.tensor->layout, &low, &high) &&
            high > low)
            last = (char)(last + part->value.tensor->data[high - 1]);
    tl_release(parts);
}

static void fuzz_pickle(const uint8_t *input, size_t size) {
    static const char storage[256];
    static const tl_pickle_classes classes = {.set_state = keep_state, name_member};
    zip_writer writer = {0};
    add_record(&writer, "data.pkl", strlen("data.pkl"), input, size);
    for (char name[] = "data/0"; name[5] < '8'; name[5]++)
        add_record(&writer, name, strlen(name), storage, sizeof storage);
    tl_file_source source = finish_zip(&writer);
    tl_zip *zip;
    if (tl_zip_open(&source, &zip, &err) != TL_OK) abort();
    tl_value value;
    if (tl_unpickle(zip, "data", &classes, &value, &err) == TL_OK) {
        touch_tensors(value);
        tl_release(value);
    }
    if (tl_unpickle_plain(zip, tl_zip_find(zip, "data.pkl"), &value, &err) == TL_OK)
        tl_release(value);
    tl_zip_close(zip);
    tl_text_release(&writer.file);
}

static void fuzz_json(const uint8_t *input, size_t size) {
    tl_arena arena = {0};
    const char *text = tl_arena_string(&arena, (const char *)input, size);
    const tl_json *value;
    if (text && tl_parse_json(text, size, &arena, &value, &err) == TL_OK &&
        value->kind == TL_JSON_OBJECT)
        for (int i = 0; i < value->count; i++)
            if (tl_json_get(value, value->items[i].key) != &value->items[i]) abort();
    tl_arena_release(&arena);
}

static void fuzz_source(const uint8_t *input, size_t size) {
    static const char mark[] = "\n#@ ";
    const char *end = (const char *)input + size, *at = memmem(input, size, mark, strlen(mark));
    zip_writer writer = {0};
    for (int count = 0; at && count < MOST_RECORDS; count++) {
        const char *name = at + strlen(mark), *content = memchr(name, '\n', (size_t)(end - name));
        if (!content || content - name > MOST_NAME_BYTES) break;
        content++;
        at = memmem(content, (size_t)(end - content), mark, strlen(mark));
        add_record(&writer, name, (size_t)(content - 1 - name), content,
                   (size_t)((at ? at : end) - content));
    }
    tl_file_source source = finish_zip(&writer);
    tl_instance *instance;
    tl_status status = tl_open_model(&source, &(tl_build_options){0}, &instance, &err);
    if (status == TL_OK) tl_instance_free(instance);
    if (status == TL_ERR_INTERNAL) abort();
    tl_text_release(&writer.file);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    const char *reader = getenv("FUZZ_READER");
    if (!reader || tl_initialize(&err) != TL_OK) abort();
    tl_set_thread_count(1);
    tl_limit_allocation_size(MOST_BYTES);
    if (strcmp(reader, "zip") == 0) fuzz_zip(input, size);
    else if (strcmp(reader, "pickle") == 0) fuzz_pickle(input, size);
    else if (strcmp(reader, "json") == 0) fuzz_json(input, size);
    else fuzz_source(input, size);
    return 0;
}
