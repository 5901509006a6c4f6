/* A tensor as TorchScript prints it, which is libtorch's way and not Python's. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/numbers.h"
#include "ops/language/text.h"

enum { LINE_WIDTH = 80 };

/* How the elements of one vector or matrix are written. */
typedef struct style {
    char conversion; /* printf's */
    int width;
    double scale; /* written once, and divided out of the elements */
} style;

static int digits_before_point(double x) { return x == 0 ? 1 : (int)floor(log10(x)) + 1; }

static style choose_style(const double *values, int64_t count) {
    bool all_whole = true;
    double least = INFINITY, most = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) continue;
        all_whole &= values[i] == ceil(values[i]);
        least = fmin(least, fabs(values[i]));
        most = fmax(most, fabs(values[i]));
    }
    int low = isinf(least) ? 1 : digits_before_point(least), high = digits_before_point(most);
    if (all_whole) return high > 9 ? (style){'e', 11, 1} : (style){'g', high + 1, 1};
    if (high - low > 4)
        return (style){'e', high > 99 || high < -99 || low > 99 || low < -99 ? 12 : 11, 1};
    if (high > 5 || high < 0) return (style){'f', 7, pow(10, high - 1)};
    return (style){'f', high == 0 ? 7 : high + 6, 1};
}

/* With the fewest digits that read back as the same number. */
static void write_shortest(tl_text *text, double x) {
    char digits[32];
    int decimals = -1;
    do tl_format(digits, sizeof digits, "%.*e", ++decimals, x);
    while (isfinite(x) && decimals < 16 && tl_parse_float(digits, NULL) != x);
    int exponent = isfinite(x) ? (int)strtol(strchr(digits, 'e') + 1, NULL, 10) : INT32_MAX;
    if (exponent < -4 || exponent >= 16) tl_text_put(text, digits);
    else tl_text_printf(text, "%.*f", TL_MAX(decimals - exponent, 0), x);
}

static void write_scale(tl_text *text, style how, int indent) {
    if (how.scale == 1) return;
    write_shortest(text, how.scale);
    tl_text_printf(text, " *\n%*s", indent, "");
}

static void write_element(tl_text *text, style how, double x) {
    const char *format = how.conversion == 'g' ? "%*g" : how.conversion == 'e' ? "%*.4e" : "%*.4f";
    tl_text_printf(text, format, how.width, x / how.scale);
}

static void write_vector(tl_text *text, const double *values, int64_t count) {
    style how = choose_style(values, count);
    write_scale(text, how, 0);
    for (int64_t i = 0; i < count; i++) {
        write_element(text, how, values[i]);
        tl_text_put(text, "\n");
    }
}

/* A wide one comes in several panels of columns. */
static void write_matrix(tl_text *text, const double *values, int64_t rows, int64_t columns,
                         int indent) {
    style how = choose_style(values, rows * columns);
    int64_t panel = (LINE_WIDTH - indent) / (how.width + 1);
    for (int64_t first = 0; first < columns; first += panel) {
        int64_t end = TL_MIN(first + panel, columns);
        if (panel < columns)
            tl_text_printf(text, "%sColumns %" PRId64 " to %" PRId64 "%*s", first ? "\n" : "",
                           first + 1, end, indent, "");
        write_scale(text, how, indent);
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t column = first; column < end; column++) {
                write_element(text, how, values[row * columns + column]);
                tl_text_put(text, column + 1 < end ? " " : "\n");
            }
            if (row + 1 < rows) tl_text_printf(text, "%*s", indent + (how.scale != 1), "");
        }
    }
}

/* The matrices come with the first index moving fastest. */
static void write_matrices(tl_text *text, const double *values, const tl_layout *layout) {
    int outer = layout->rank - 2;
    for (int64_t matrix = 0; matrix < tl_size_product(layout, 0, outer); matrix++) {
        int64_t offset = 0, rest = matrix;
        tl_text_put(text, matrix ? "\n(" : "(");
        for (int d = 0; d < outer; rest /= layout->sizes[d++]) {
            offset += rest % layout->sizes[d] * tl_size_product(layout, d + 1, layout->rank);
            tl_text_printf(text, "%" PRId64 ",", rest % layout->sizes[d] + 1);
        }
        tl_text_put(text, ".,.) = \n");
        write_matrix(text, values + offset, layout->sizes[outer], layout->sizes[outer + 1], 1);
    }
}

tl_status tl_write_tensor(tl_call *call, tl_text *text, const tl_tensor *tensor) {
    static const char *const type_names[TL_DTYPE_LIMIT] = {[TL_UINT8] = "Byte",
                                                           [TL_INT8] = "Char",
                                                           [TL_INT16] = "Short",
                                                           [TL_INT32] = "Int",
                                                           [TL_INT64] = "Long",
                                                           [TL_FLOAT16] = "Half",
                                                           [TL_FLOAT32] = "Float",
                                                           [TL_FLOAT64] = "Double",
                                                           [TL_COMPLEX64] = "ComplexFloat",
                                                           [TL_COMPLEX128] = "ComplexDouble",
                                                           [TL_BOOL] = "Bool",
                                                           [TL_BFLOAT16] = "BFloat16",
                                                           [TL_UINT16] = "UInt16",
                                                           [TL_UINT32] = "UInt32",
                                                           [TL_UINT64] = "UInt64"};
    const tl_layout *layout = &tensor->layout;
    const tl_tensor *doubles;
    TL_TRY(tl_contiguous_as(call, tensor, TL_FLOAT64, &doubles));
    const double *values = (const double *)doubles->data;
    if (tl_numel(layout) > 0) {
        if (layout->rank == 0) write_shortest(text, values[0]);
        else if (layout->rank == 1) write_vector(text, values, layout->sizes[0]);
        else if (layout->rank == 2)
            write_matrix(text, values, layout->sizes[0], layout->sizes[1], 0);
        else write_matrices(text, values, layout);
    }
    tl_text_printf(text, "%s[ CPU%sType{", layout->rank ? "" : "\n", type_names[layout->dtype]);
    for (int d = 0; d < layout->rank; d++)
        tl_text_printf(text, "%s%" PRId64, d ? "," : "", layout->sizes[d]);
    tl_text_put(text, "} ]");
    return TL_OK;
}
