/* Runs a saved model from C, with neither Python nor PyTorch.
 *
 *   make lib
 *   cc examples/call_from_c.c -Icsrc/include -Lbuild/lib -ltvmlite -Wl,-rpath,build/lib -o call
 *   ./call model.pt 0.5 1 2
 *
 * The numbers become one float32 row, and the model's result is printed. An integer after `--` is
 * a second argument, such as the sampling rate that silero-vad takes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tvmlite.h>

enum { MOST_NUMBERS = 1024 };

/* A result can have any strides. */
static void print_elements(const tvmlite_tensor *tensor, int dim, const float *first) {
    if (dim == tensor->rank) {
        printf("%.7g\n", *first);
        return;
    }
    for (int64_t i = 0; i < tensor->sizes[dim]; i++)
        print_elements(tensor, dim + 1, first + i * tensor->strides[dim]);
}

int main(int argc, char **argv) {
    bool has_integer = argc > 4 && strcmp(argv[argc - 2], "--") == 0;
    if (has_integer) argc -= 2;
    if (argc < 3 || argc - 2 > MOST_NUMBERS) {
        (void)fprintf(stderr, "usage: %s MODEL NUMBER... [-- INTEGER]\n", argv[0]);
        return 2;
    }
    float row[MOST_NUMBERS];
    for (int i = 2; i < argc; i++) row[i - 2] = strtof(argv[i], NULL);
    const int64_t sizes[] = {1, argc - 2};
    const tvmlite_value args[] = {
        {.kind = TVMLITE_KIND_TENSOR,
         .tensor = {.data = row, .dtype = TVMLITE_FLOAT32, .rank = 2, .sizes = sizes}},
        {.kind = TVMLITE_KIND_INT, .integer = has_integer ? strtoll(argv[argc + 1], NULL, 10) : 0},
    };

    tvmlite_module *module;
    tvmlite_value *result = NULL;
    const char *failure = NULL;
    if (tvmlite_load(argv[1], &module) != TVMLITE_OK ||
        tvmlite_call(module, "forward", args, has_integer ? 2 : 1, &result) != TVMLITE_OK)
        failure = tvmlite_last_error();
    else if (result->kind != TVMLITE_KIND_TENSOR || result->tensor.dtype != TVMLITE_FLOAT32)
        failure = "the model does not return a float32 tensor";
    else print_elements(&result->tensor, 0, result->tensor.data);

    if (failure) (void)fprintf(stderr, "%s\n", failure);
    tvmlite_free_result(result);
    tvmlite_free(module);
    return failure ? 1 : 0;
}
