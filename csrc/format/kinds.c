#include "format/kinds.h"

#include <string.h>

#include "base/alloc.h"
#include "format/envelope.h"

/* Enough of a file's start for the first classes that a pickle names. */
enum { START_BYTES = 64 << 10 };

#define SAVE_AS_SCRIPT "torch.jit.script(model).save(path)"
#define LOAD_WEIGHTS                                                                               \
    "In PyTorch, build the model, load the weights into it, and pass it to tvmlite.compile or "    \
    "save it with " SAVE_AS_SCRIPT
#define USE_THE_ORIGINAL                                                                           \
    "Use the PyTorch model that it was made from: pass that to tvmlite.compile, or save it "       \
    "with " SAVE_AS_SCRIPT
#define UNPACK "Unpack it, and open the model that is inside"

typedef struct file_start {
    const char *bytes;
    size_t length;
} file_start;

static bool contains(file_start start, const char *text) {
    return memmem(start.bytes, start.length, text, strlen(text)) != NULL;
}

static bool has_at(file_start start, size_t offset, const char *text) {
    return start.length >= offset + strlen(text) &&
           memcmp(start.bytes + offset, text, strlen(text)) == 0;
}

static bool has_one_at(file_start start, size_t offset, const char *characters) {
    return offset < start.length && start.bytes[offset] && strchr(characters, start.bytes[offset]);
}

/* Only a pickled module has the attribute in which nn.Module keeps its hooks. */
static const char *describe_pickle(file_start start) {
    if (contains(start, "_forward_hooks") || contains(start, "torch.nn.modules"))
        return "a pickled nn.Module, written by torch.save(model). It names the model's Python "
               "classes and holds none of their code. Where those can be imported, open it with "
               "torch.load, and pass the model to tvmlite.compile or save it with " SAVE_AS_SCRIPT;
    return "a checkpoint written by torch.save, such as a state dict (state_dict), which holds "
           "weights but no program. " LOAD_WEIGHTS;
}

static const struct {
    size_t offset;
    const char *mark, *description;
} marked_kinds[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer, which only names the model. Fetch the real file with `git lfs pull`"},
    {0, "/annex/objects/", "a git-annex pointer. Fetch the real file with `git annex get`"},
    {4, "PTMF", "a mobile flatbuffer, which holds bytecode and no TorchScript. " USE_THE_ORIGINAL},
    {4, "ET1", "an ExecuTorch program (.pte). " USE_THE_ORIGINAL},
    {4, "TFL3", "a TensorFlow Lite model. " USE_THE_ORIGINAL},
    {0, "GGUF", "a GGUF file, which holds weights but no program. " USE_THE_ORIGINAL},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model. " USE_THE_ORIGINAL},
    {0, "\x93NUMPY", "a NumPy array (.npy), and no model"},
    {0, "\x1f\x8b", "compressed with gzip. " UNPACK},
    {0, "BZh", "compressed with bzip2. " UNPACK},
    {0, "\xfd\x37zXZ", "compressed with xz. " UNPACK},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd. " UNPACK},
    {0, "7z\xbc\xaf", "a 7-Zip archive. " UNPACK},
    {0, "Rar!", "a RAR archive. " UNPACK},
    {257, "ustar", "a tar archive. " UNPACK},
};

static bool is_web_page(file_start start) {
    size_t at = 0;
    while (has_one_at(start, at, " \t\r\n\xef\xbb\xbf")) at++;
    return has_at(start, at, "<");
}

static const char *describe_other(file_start start) {
    for (size_t i = 0; i < TL_COUNT_OF(marked_kinds); i++)
        if (has_at(start, marked_kinds[i].offset, marked_kinds[i].mark))
            return marked_kinds[i].description;
    /* The length of a JSON header, in 8 bytes, and then that header. */
    if (has_at(start, 8, "{") && memcmp(start.bytes + 4, "\0\0\0", 4) == 0)
        return "a safetensors file, which holds weights but no program. " LOAD_WEIGHTS;
    if (has_at(start, 0, "\x80") && has_one_at(start, 1, "\2\3\4\5"))
        return contains(start, "torch") || has_at(start, 2, "\x8a\x0a\x6c\xfc\x9c\x46")
                   ? describe_pickle(start)
                   : "a Python pickle, which holds no TorchScript. " LOAD_WEIGHTS;
    /* A protocol buffer: a small version in field 1, and then a string or the graph. */
    if (has_at(start, 0, "\x08") && has_one_at(start, 2, "\x12\x1a\x22\x28\x32\x3a"))
        return "an ONNX model, and tvmlite runs PyTorch's own programs. " USE_THE_ORIGINAL;
    if (is_web_page(start))
        return "an HTML or XML page. A download has probably saved a web page in the model's "
               "place: download it again from the link to the raw file";
    return "not a TorchScript file, an exported program or a .tvml file, or its start is "
           "damaged. " SAVE_AS_SCRIPT " writes one";
}

/* A file that ends inside the mark is of that kind, and truncated. */
static bool starts_as(file_start start, const char *mark) {
    return memcmp(start.bytes, mark, TL_MIN(start.length, strlen(mark))) == 0;
}

static tl_status identify(file_start start, tl_file_kind *kind, tl_error *err) {
    *kind = starts_as(start, TL_MAGIC) ? TL_FILE_COMPILED : TL_FILE_ARCHIVE;
    if (*kind == TL_FILE_COMPILED || starts_as(start, "PK\3\4") || starts_as(start, "PK\5\6"))
        return TL_OK;
    return tl_fail(err, TL_ERR_FORMAT, "the file is %s", describe_other(start));
}

tl_status tl_identify_file(const tl_file_source *source, tl_file_kind *kind, tl_error *err) {
    if (source->size == 0)
        return tl_fail(err, TL_ERR_FORMAT, "the file is empty: download or save it again");
    size_t length = (size_t)TL_MIN(source->size, START_BYTES);
    char *bytes = tl_malloc(length);
    if (!bytes) return tl_fail_memory(err);
    tl_status status = tl_read_bytes(source, 0, bytes, (int64_t)length, err);
    if (status == TL_OK) status = identify((file_start){bytes, length}, kind, err);
    tl_free(bytes);
    return status;
}

static tl_status refuse_checkpoint(tl_zip *zip, const tl_record *pickle, tl_error *err) {
    tl_arena arena = {0};
    file_start start = {.length = (size_t)pickle->size};
    tl_status status = tl_zip_read(zip, pickle, &arena, &start.bytes, err);
    if (status == TL_OK)
        status = tl_fail(err, TL_ERR_FORMAT, "the file is %s", describe_pickle(start));
    tl_arena_release(&arena);
    return status;
}

tl_status tl_refuse_archive(tl_zip *zip, tl_error *err) {
    if (tl_zip_find(zip, ".data/extern_modules"))
        return tl_fail(err, TL_ERR_FORMAT,
                       "the file is a torch.package, which holds Python code. Open it with "
                       "torch.package.PackageImporter, and pass the model to tvmlite.compile or "
                       "save it with " SAVE_AS_SCRIPT);
    if (tl_zip_find(zip, "model.json") && tl_zip_find(zip, "version"))
        return tl_fail(err, TL_ERR_FORMAT,
                       "the file is TorchScript in the layout of PyTorch 1.2 or earlier. Load it "
                       "and save it again with a PyTorch from 1.3 to 2.1");
    if (tl_zip_next(zip, "code/", NULL) && tl_zip_find(zip, "data.pkl"))
        return tl_fail_damaged(err, "its record 'constants.pkl' is missing");
    const tl_record *pickle = tl_zip_find(zip, "data.pkl"), *first = tl_zip_next(zip, "", NULL);
    if (pickle) return refuse_checkpoint(zip, pickle, err);
    if (!first) return tl_fail(err, TL_ERR_FORMAT, "the file is an empty ZIP archive");
    return tl_fail(err, TL_ERR_FORMAT,
                   "the file is a ZIP archive of other files, such as '%s', and not itself a "
                   "model. If one of them is, unzip it and open that",
                   first->name);
}
