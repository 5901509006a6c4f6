/* The C API on the specimens of both versions, whose paths are the arguments: values, errors,
 * ownership, allocations that fail, and callers on many threads. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "include/tvmlite.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (condition) break;                                                                      \
        (void)fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, tvmlite_last_error());   \
        abort();                                                                                   \
    } while (0)

enum { CALLERS = 8, TURNS = 20, SIDE = 192 };

static const char *specimen, *newer_specimen;
static float row[3] = {0.5F, 1, 2};
static const int64_t row_sizes[] = {1, 3};
static float matrix[SIDE * SIDE];

static void count_release(void *count) { ++*(int *)count; }

/* With `releases`, that counts the calls of the tensor's `release`. */
static tvmlite_value tensor(void *data, int rank, const int64_t *sizes, void *releases) {
    return (tvmlite_value){.kind = TVMLITE_KIND_TENSOR,
                           .tensor = {.data = data,
                                      .dtype = TVMLITE_FLOAT32,
                                      .rank = rank,
                                      .sizes = sizes,
                                      .release = releases ? count_release : NULL,
                                      .owner = releases}};
}

static tvmlite_module *load(void) {
    tvmlite_module *module;
    CHECK(tvmlite_load(specimen, &module) == TVMLITE_OK);
    return module;
}

static tvmlite_status summarise(tvmlite_module *module, tvmlite_value **result) {
    const tvmlite_value pair[] = {{.kind = TVMLITE_KIND_STRING, .string = "a", .count = 1},
                                  {.kind = TVMLITE_KIND_INT, .integer = 2}};
    const tvmlite_value args[] = {{.kind = TVMLITE_KIND_LIST, .items = pair, .count = 1},
                                  {.kind = TVMLITE_KIND_DICT, .items = pair, .count = 1},
                                  {.kind = TVMLITE_KIND_NONE}};
    return tvmlite_call(module, "summarise", args, 3, result);
}

static void test_values(void) {
    tvmlite_module *module = load();
    tvmlite_value input = tensor(row, 2, row_sizes, NULL);
    tvmlite_value *output, *summary;
    CHECK(tvmlite_call(module, NULL, &input, 1, &output) == TVMLITE_OK);
    CHECK(summarise(module, &summary) == TVMLITE_OK);
    tvmlite_free(module);

    CHECK(summary->kind == TVMLITE_KIND_TUPLE && summary->count == 5);
    const tvmlite_value *items = summary->items, *totals = items[0].items;
    CHECK(items[0].kind == TVMLITE_KIND_DICT && strcmp(totals[0].string, "a") == 0);
    CHECK(((float *)totals[1].tensor.data)[0] == 2 * ((float *)output->tensor.data)[1]);
    CHECK(items[1].integer == 1 && items[2].kind == TVMLITE_KIND_NONE && items[4].imaginary == 1);
    const tvmlite_tensor *weight = &items[3].tensor;
    CHECK(weight->read_only && weight->strides[1] == 3 && *(float *)weight->data == -0.625F);
    tvmlite_free_result(output);
    tvmlite_free_result(summary);
}

static void test_buffers_are_shared_until_released(void) {
    tvmlite_module *module = load();
    float data[2] = {1, 2};
    int releases = 0;
    tvmlite_value *first, reversed = tensor(data + 1, 1, (const int64_t[]){2}, &releases);
    reversed.tensor.strides = (const int64_t[]){-1};
    CHECK(tvmlite_call(module, "keep", &reversed, 1, &first) == TVMLITE_OK);
    CHECK(first->tensor.data == data + 1 && data[0] == 2 && data[1] == 3);
    tvmlite_free_result(first);
    CHECK(releases == 0);
    tvmlite_free(module);
    CHECK(releases == 1);
}

static void check_failure(tvmlite_module *module, const char *method, tvmlite_value argument,
                          tvmlite_status status, const char *words) {
    int releases = 0;
    argument.tensor.release = count_release;
    argument.tensor.owner = &releases;
    tvmlite_value *result = &argument;
    CHECK(tvmlite_call(module, method, &argument, 1, &result) == status);
    CHECK(!result && releases == 1 && strstr(tvmlite_last_error(), words));
}

static void test_errors(void) {
    tvmlite_module *module;
    CHECK(tvmlite_load("", &module) == TVMLITE_ERROR_IO && !module);
    CHECK(tvmlite_load("/proc/self/exe", &module) == TVMLITE_ERROR_FORMAT);
    CHECK(tvmlite_set_num_threads(0) == TVMLITE_ERROR_ARGUMENT);
    module = load();
    tvmlite_value good = tensor(row, 2, row_sizes, NULL), read_only = good;
    read_only.tensor.read_only = true;
    check_failure(NULL, NULL, good, TVMLITE_ERROR_ARGUMENT, "module is NULL");
    check_failure(module, "absent", good, TVMLITE_ERROR_ARGUMENT, "has: forward");
    check_failure(module, "multiply", good, TVMLITE_ERROR_ARGUMENT, "'b' as Tensor");
    check_failure(module, "summarise", good, TVMLITE_ERROR_ARGUMENT, "'names' as List[str]");
    check_failure(module, "keep", read_only, TVMLITE_ERROR_EXECUTION, "read-only");
    check_failure(module, NULL, tensor(row, 1, row_sizes, NULL), TVMLITE_ERROR_EXECUTION,
                  "x has 1 dimensions");
    check_failure(module, NULL, tensor((char *)row + 1, 1, row_sizes, NULL), TVMLITE_ERROR_ARGUMENT,
                  "not aligned");
    check_failure(module, NULL, tensor(row, 1, (const int64_t[]){-1}, NULL), TVMLITE_ERROR_ARGUMENT,
                  "impossible sizes");
    tvmlite_free(module);
}

static tvmlite_status use_everything(void) {
    tvmlite_module *module, *copy = NULL;
    tvmlite_value *output = NULL, *summary = NULL;
    int releases = 0;
    tvmlite_value input = tensor(row, 2, row_sizes, &releases);
    tvmlite_status status = tvmlite_load(specimen, &module);
    if (status == TVMLITE_OK) status = tvmlite_copy(module, &copy);
    if (status == TVMLITE_OK) {
        status = tvmlite_call(copy, NULL, &input, 1, &output);
        CHECK(releases == 1);
    }
    if (status == TVMLITE_OK) status = summarise(copy, &summary);
    tvmlite_free_result(output);
    tvmlite_free_result(summary);
    tvmlite_free(copy);
    tvmlite_free(module);
    tl_pool_trim();
    return status;
}

typedef struct saved {
    size_t size;
    char bytes[1 << 16];
} saved;

static bool save_piece(void *data, const void *bytes, size_t size) {
    saved *file = data;
    if (size > sizeof file->bytes - file->size) return false;
    if (size > 0) memcpy(file->bytes + file->size, bytes, size);
    file->size += size;
    return true;
}

static tvmlite_status assign_and_reload(tvmlite_module *module, tvmlite_module **reloaded) {
    static saved file;
    static const tvmlite_option options[] = {{"methods", "summarise"}, {"optimize", "false"}};
    float bias[4] = {1, 2, 3, 4};
    int releases = 0;
    const tvmlite_value value = tensor(bias, 1, (const int64_t[]){4}, &releases);
    tvmlite_status status = tvmlite_set_attribute(module, "bias", &value);
    CHECK(releases == 1);
    bias[3] = 0;
    file.size = 0;
    if (status == TVMLITE_OK) status = tvmlite_save_stream(module, save_piece, &file);
    return status == TVMLITE_OK ? tvmlite_load_memory(file.bytes, file.size, options, 2, reloaded)
                                : status;
}

static tvmlite_status use_as_a_host(void) {
    tvmlite_module *module, *reloaded = NULL;
    tvmlite_value *bias = NULL, *files = NULL, *summary = NULL;
    tvmlite_description *about = NULL;
    tvmlite_status status = tvmlite_load(newer_specimen, &module);
    if (status == TVMLITE_OK) status = assign_and_reload(module, &reloaded);
    if (status == TVMLITE_OK) status = tvmlite_get_attribute(reloaded, "bias", &bias);
    if (status == TVMLITE_OK) status = tvmlite_extra_files(reloaded, &files);
    if (status == TVMLITE_OK) status = summarise(reloaded, &summary);
    if (status == TVMLITE_OK) status = tvmlite_describe(reloaded, &about);
    tvmlite_free(reloaded);
    tvmlite_free(module);
    if (status == TVMLITE_OK) {
        CHECK(((float *)bias->tensor.data)[3] == 4);
        CHECK(memcmp(tvmlite_find(files, "config.txt")->string, "\0width=4", 9) == 0);
        CHECK(strcmp(about->methods->name, "summarise") == 0 && !about->methods->next);
        CHECK(about->methods->parameters->type->items->kind == TVMLITE_TYPE_STRING);
    }
    tvmlite_free_description(about);
    tvmlite_free_result(summary);
    tvmlite_free_result(files);
    tvmlite_free_result(bias);
    tl_pool_trim();
    return status;
}

/* Both outputs of this softmax are 1/2, where its slopes are 1/4 and -1/4. */
static tvmlite_status differentiate(void) {
    float a[] = {1, 2}, b[] = {0.5F, 0, 0, 0.25F}, weights[] = {1, 0};
    const int64_t one_row[] = {1, 2};
    int releases = 0;
    const tvmlite_value args[] = {tensor(a, 2, one_row, &releases),
                                  tensor(b, 2, (const int64_t[]){2, 2}, &releases)};
    const tvmlite_value cotangent = tensor(weights, 2, one_row, NULL);
    tvmlite_module *module;
    tvmlite_value *result = NULL, *gradients = NULL;
    tvmlite_pullback *pullback = NULL;
    tvmlite_status status = tvmlite_load(newer_specimen, &module);
    if (status == TVMLITE_OK) {
        status = tvmlite_vjp(module, "multiply", args, 2, &result, &pullback);
        CHECK(releases == 2);
    }
    tvmlite_free_result(result);
    tvmlite_free(module);
    b[0] = 9;
    if (status == TVMLITE_OK) status = tvmlite_pull(pullback, &cotangent, &gradients);
    tvmlite_free_pullback(pullback);
    if (status == TVMLITE_OK) {
        const float *of_a = gradients->items[0].tensor.data;
        CHECK(gradients->count == 2 && fabs(of_a[0] - 0.125) + fabs(of_a[1] + 0.0625) < 1e-6);
    }
    tvmlite_free_result(gradients);
    tl_pool_trim();
    return status;
}

static void test_each_allocation_may_fail(tvmlite_status (*use)(void)) {
    CHECK(use() == TVMLITE_OK);
    int64_t live = tl_live_allocation_count();
    bool unused = false;
    for (int64_t successes = 0; !unused; successes++) {
        tl_fail_allocation_after(successes);
        tvmlite_status status = use();
        unused = tl_fail_allocation_after(-1);
        CHECK(status == TVMLITE_OK || (status == TVMLITE_ERROR_MEMORY && !unused));
        CHECK(tl_live_allocation_count() == live);
    }
}

/* Every row of a softmax adds up to 1. */
static void multiply(tvmlite_module *module, int64_t rows) {
    const tvmlite_value args[] = {tensor(matrix, 2, (const int64_t[]){rows, SIDE}, NULL),
                                  tensor(matrix, 2, (const int64_t[]){SIDE, SIDE}, NULL)};
    tvmlite_value *result;
    CHECK(tvmlite_call(module, "multiply", args, 2, &result) == TVMLITE_OK);
    double total = 0;
    for (int64_t i = 0; i < rows * SIDE; i++) total += ((float *)result->tensor.data)[i];
    CHECK(fabs(total - (double)rows) < 0.01);
    tvmlite_free_result(result);
}

/* Returns a result, for another thread to free. */
static void *call_repeatedly(void *module) {
    const tvmlite_value row_input = tensor(row, 2, row_sizes, NULL);
    const tvmlite_value image = tensor(matrix, 4, (const int64_t[]){1, 2, 96, SIDE}, NULL);
    tvmlite_value *result = NULL;
    for (int turn = 0; turn < TURNS; turn++) {
        tvmlite_module *own;
        CHECK(tvmlite_set_num_threads(2 + turn % 3) == TVMLITE_OK);
        CHECK(tvmlite_copy(module, &own) == TVMLITE_OK);
        multiply(own, SIDE - turn);
        tvmlite_module *const modules[] = {module, own, module};
        for (int i = 0; i < 3; i++) {
            tvmlite_free_result(result);
            CHECK(tvmlite_call(modules[i], i < 2 ? "forward" : "convolve",
                               i < 2 ? &row_input : &image, 1, &result) == TVMLITE_OK);
        }
        tvmlite_free(own);
    }
    return result;
}

static void test_many_callers(void) {
    for (int i = 0; i < SIDE * SIDE; i++) matrix[i] = (float)(i % 13) / 64;
    tvmlite_module *module = load();
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        CHECK(pthread_create(&callers[i], NULL, call_repeatedly, module) == 0);
    for (int i = 0; i < CALLERS; i++) {
        void *result;
        CHECK(pthread_join(callers[i], &result) == 0);
        tvmlite_free_result(result);
    }
    tvmlite_value *summary;
    CHECK(summarise(module, &summary) == TVMLITE_OK);
    CHECK(summary->items[1].integer == (int64_t)CALLERS * TURNS);
    tvmlite_free_result(summary);
    tvmlite_free(module);
}

static bool stop_at_zero(void *countdown) { return (*(int *)countdown)-- == 0; }

static void test_a_call_can_be_cancelled(void) {
    tvmlite_module *module = load();
    tvmlite_value *result;
    for (int asked = 0; asked < 3; asked++) {
        int releases = 0, countdown = asked;
        const tvmlite_value endless[] = {tensor(row, 2, row_sizes, &releases),
                                         {.kind = TVMLITE_KIND_INT, .integer = INT64_MAX}};
        CHECK(tvmlite_call_cancellable(module, NULL, endless, 2, stop_at_zero, &countdown,
                                       &result) == TVMLITE_ERROR_CANCELLED);
        CHECK(!result && releases == 1 && countdown == -1);
        CHECK(strstr(tvmlite_last_error(), "cancelled"));
    }
    int countdown = INT32_MAX;
    const tvmlite_value input = tensor(row, 2, row_sizes, NULL);
    CHECK(tvmlite_call_cancellable(module, NULL, &input, 1, stop_at_zero, &countdown, &result) ==
          TVMLITE_OK);
    tvmlite_free_result(result);
    tvmlite_free(module);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    specimen = argv[1];
    newer_specimen = argv[2];
    test_values();
    test_buffers_are_shared_until_released();
    test_errors();
    test_each_allocation_may_fail(use_everything);
    test_each_allocation_may_fail(use_as_a_host);
    test_each_allocation_may_fail(differentiate);
    test_many_callers();
    test_a_call_can_be_cancelled();
    return 0;
}
