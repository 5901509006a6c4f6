/* Finding a program and its tensors. PyTorch has laid out its archives in three ways:
 *
 *   up to 2.7   serialized_exported_program.json, and the tensors in two files of torch.save
 *   2.8         models/model.json, and such files in data/weights/ and data/constants/
 *   later       the same folders hold a config in JSON, and the bytes of each storage */
#include "frontend/export/export.h"

#include <stdlib.h>

#include "frontend/archive/pickle.h"
#include "frontend/export/importer.h"
#include "frontend/export/program.h"

#define OLD_PROGRAM "serialized_exported_program.json"

typedef struct package {
    tl_zip *zip; /* NULL for a transcript */
    const tl_list *transcript;
    tl_arena scratch;
    tl_value tensors;
    tl_error *err;
} package;

bool tl_is_exported_archive(const tl_zip *zip) {
    return tl_zip_find(zip, OLD_PROGRAM) || tl_zip_find(zip, "archive_format") ||
           tl_zip_next(zip, "data/aotinductor/", NULL);
}

static tl_status read_json(package *p, const tl_record *record, const tl_json **out) {
    tl_arena bytes = {0};
    const char *text;
    tl_status status = tl_zip_read(p->zip, record, &bytes, &text, p->err);
    if (status == TL_OK)
        status = tl_parse_json(text, (size_t)record->size, &p->scratch, out, p->err);
    tl_arena_release(&bytes);
    return status;
}

/* Tensors that a config describes. */

enum { FIRST_STORAGE = 2 };

static tl_status find_storage(package *p, const char *folder, const char *path, tl_storage **out) {
    if (p->zip) {
        const tl_record *record = tl_zip_find(p->zip, "%s%s", folder, path);
        if (record) return tl_zip_storage(p->zip, record, out, p->err);
    } else {
        unsigned long number = strtoul(path, NULL, 10);
        if (number < (unsigned long)p->transcript->count - FIRST_STORAGE &&
            tl_is_tensor(p->transcript->items[FIRST_STORAGE + number])) {
            *out = p->transcript->items[FIRST_STORAGE + number].tensor->storage;
            return TL_OK;
        }
    }
    return tl_fail_damaged(p->err, "it lacks the record %s%.200s", folder, path);
}

/* -1 for what is no fixed size. */
static int64_t fixed_size(const tl_json *size) {
    return tl_json_int_or(tl_json_get(size, "as_int"), -1);
}

static tl_status read_layout(package *p, const char *name, const tl_json *meta, tl_layout *layout,
                             int64_t *byte_offset) {
    enum { STRIDED = 7 };
    const tl_json *sizes = tl_json_get(meta, "sizes"), *strides = tl_json_get(meta, "strides");
    int dtype = tl_dtype_from_json(tl_json_get(meta, "dtype"));
    bool is_sound = sizes && tl_json_count(sizes) == tl_json_count(strides);
    if (is_sound && (!tl_dtype_exists(dtype) ||
                     tl_json_int_or(tl_json_get(meta, "layout"), STRIDED) != STRIDED))
        return tl_fail(p->err, TL_ERR_UNSUPPORTED,
                       "the tensor '%.200s' is sparse, or has a dtype that is not supported", name);
    TL_TRY(tl_check_rank(tl_json_count(sizes), p->err));
    *layout = (tl_layout){.dtype = (tl_dtype)dtype, .rank = tl_json_count(sizes)};
    for (int d = 0; d < layout->rank; d++) {
        layout->sizes[d] = fixed_size(tl_json_item(sizes, d));
        layout->strides[d] = fixed_size(tl_json_item(strides, d));
        is_sound &= layout->sizes[d] >= 0 && layout->strides[d] >= 0;
    }
    int64_t offset = fixed_size(tl_json_get(meta, "storage_offset"));
    if (is_sound && offset >= 0 &&
        tl_checked_mul(offset, tl_dtype_size(layout->dtype), byte_offset) &&
        tl_check_sizes(layout, p->err) == TL_OK)
        return TL_OK;
    return tl_fail_damaged(p->err, "the tensor '%.200s' has an impossible shape", name);
}

static tl_status keep_tensor(package *p, const char *name, tl_tensor *tensor) {
    tl_value key = tl_none();
    tl_status status = tl_string_new(name, (int64_t)strlen(name), &key, p->err);
    if (status == TL_OK)
        status = tl_dict_set(p->tensors.dict, key, tl_tensor_value(tensor), p->err);
    tl_release(key);
    tl_tensor_release(tensor);
    return status;
}

static tl_status read_tensor(package *p, const char *folder, const tl_json *entry) {
    const char *name = entry->key, *path = tl_json_text(tl_json_get(entry, "path_name"));
    if (tl_json_is_true(tl_json_get(entry, "use_pickle")))
        return tl_fail(p->err, TL_ERR_UNSUPPORTED,
                       "'%.200s' is a tensor subclass or a custom object, which only PyTorch can "
                       "run: export the model with plain tensors, or call run_decompositions()",
                       name);
    tl_layout layout;
    int64_t offset;
    tl_storage *storage;
    TL_TRY(read_layout(p, name, tl_json_get(entry, "tensor_meta"), &layout, &offset));
    TL_TRY(find_storage(p, folder, path ? path : "", &storage));
    if (tl_numel(&layout) == 0) offset = 0;
    else if (storage->bytes == 0)
        return tl_fail(
            p->err, TL_ERR_FORMAT,
            "the tensor '%.200s' has no data: the model was exported with fake or meta weights",
            name);
    tl_tensor *tensor;
    tl_status status = tl_tensor_over(storage, offset, &layout, &tensor, p->err);
    if (status == TL_ERR_RUNTIME)
        return tl_fail_damaged(p->err, "the tensor '%.200s' does not fit its record", name);
    return status == TL_OK ? keep_tensor(p, name, tensor) : status;
}

static tl_status read_config(package *p, const char *folder, const tl_json *config) {
    const tl_json *entries = tl_json_get(config, "config");
    if (!tl_json_is(entries, TL_JSON_OBJECT))
        return tl_fail_damaged(p->err, "the config of %s is malformed", folder);
    for (int i = 0; i < entries->count; i++) TL_TRY(read_tensor(p, folder, &entries->items[i]));
    return TL_OK;
}

/* Tensors in a file of torch.save. An absent or empty record holds none. */
static tl_status read_saved_tensors(package *p, const tl_record *record) {
    if (!record || record->size == 0) return TL_OK;
    tl_zip *inner = NULL;
    tl_value saved = tl_none();
    tl_status status = tl_zip_open_inner(p->zip, record, &inner, p->err);
    if (status == TL_OK) status = tl_unpickle(inner, "data", NULL, &saved, p->err);
    if (status == TL_OK && saved.tag != TL_TAG_DICT)
        status = tl_fail_damaged(p->err, "%.200s holds no dict of tensors", record->name);
    const tl_dict_entry *entry;
    for (int64_t at = 0; status == TL_OK && (entry = tl_dict_next(saved.dict, &at));)
        status = tl_dict_set(p->tensors.dict, entry->key, entry->value, p->err);
    tl_release(saved);
    tl_zip_close(inner);
    return status;
}

/* `kind` is "weights" or "constants". */
static tl_status read_folder(package *p, const char *model, const char *kind, const char *folder) {
    const tl_record *record = tl_zip_find(p->zip, "%s%s_%s_config.json", folder, model, kind);
    if (!record) return read_saved_tensors(p, tl_zip_find(p->zip, "%s%s.pt", folder, model));
    const tl_json *config;
    TL_TRY(read_json(p, record, &config));
    return read_config(p, folder, config);
}

/* The one named "model", as PyTorch takes it, or else the only one. */
static tl_status find_program(package *p, const tl_record **out) {
    const tl_record *first = tl_zip_next(p->zip, "models/", NULL);
    *out = tl_zip_find(p->zip, "models/model.json");
    if (!*out && first && !tl_zip_next(p->zip, "models/", first)) *out = first;
    if (*out) return TL_OK;
    if (first) {
        tl_error_set(p->err, "the archive holds several programs, and none is named 'model':");
        for (const tl_record *record = first; record;
             record = tl_zip_next(p->zip, "models/", record))
            tl_error_append(p->err, " %.100s", record->name);
        return TL_ERR_FORMAT;
    }
    if (!tl_zip_next(p->zip, "data/aotinductor/", NULL))
        return tl_fail_damaged(p->err, "it holds no program");
    return tl_fail(
        p->err, TL_ERR_FORMAT,
        "this is an AOTInductor package, which holds machine code and no graph: save the "
        "exported program itself, with torch.export.save");
}

static tl_status check_archive_version(package *p) {
    const tl_record *record = tl_zip_find(p->zip, "archive_version");
    const char *version = "0";
    if (record) TL_TRY(tl_zip_read(p->zip, record, &p->scratch, &version, p->err));
    if (strtol(version, NULL, 10) == 0) return TL_OK;
    return tl_fail(p->err, TL_ERR_FORMAT,
                   "the archive has version %ld, which is newer than this tvmlite reads: upgrade "
                   "tvmlite, or export with an older PyTorch",
                   strtol(version, NULL, 10));
}

static tl_status read_archive(package *p, const tl_json **program) {
    const tl_record *record = tl_zip_find(p->zip, OLD_PROGRAM);
    bool is_old = record != NULL;
    TL_TRY(check_archive_version(p));
    if (!is_old) TL_TRY(find_program(p, &record));
    TL_TRY(read_json(p, record, program));
    TL_TRY(tl_check_exported_schema(*program, p->err));
    if (is_old) {
        TL_TRY(read_saved_tensors(p, tl_zip_find(p->zip, "serialized_state_dict.pt")));
        return read_saved_tensors(p, tl_zip_find(p->zip, "serialized_constants.pt"));
    }
    const char *file = record->name + strlen("models/"), *dot = strrchr(file, '.');
    const char *model = tl_arena_string(&p->scratch, file, dot ? (size_t)(dot - file) : 0);
    if (!model) return tl_fail_memory(p->err);
    TL_TRY(read_folder(p, model, "weights", "data/weights/"));
    return read_folder(p, model, "constants", "data/constants/");
}

static tl_status read_transcript(package *p, const tl_json **program) {
    const tl_json *documents[FIRST_STORAGE];
    for (int i = 0; i < FIRST_STORAGE; i++) {
        if (p->transcript->count < FIRST_STORAGE || p->transcript->items[i].tag != TL_TAG_STRING)
            return tl_fail(p->err, TL_ERR_FORMAT, "the program's transcript is malformed");
        const tl_string *text = p->transcript->items[i].string;
        TL_TRY(
            tl_parse_json(text->bytes, (size_t)text->length, &p->scratch, &documents[i], p->err));
    }
    *program = documents[0];
    return read_config(p, "", documents[1]);
}

static tl_status read_package(package *p, tl_script **out) {
    const tl_json *program;
    tl_status status = tl_dict_new(&p->tensors, p->err);
    if (status == TL_OK) status = (p->zip ? read_archive : read_transcript)(p, &program);
    if (status == TL_OK)
        status = tl_import_program(program, p->tensors.dict, &p->scratch, out, p->err);
    tl_release(p->tensors);
    tl_arena_release(&p->scratch);
    return status;
}

tl_status tl_read_exported_archive(tl_zip *zip, tl_script **out, tl_error *err) {
    return read_package(&(package){.zip = zip, .err = err}, out);
}

tl_status tl_read_exported_transcript(const tl_list *transcript, tl_script **out, tl_error *err) {
    return read_package(&(package){.transcript = transcript, .err = err}, out);
}
