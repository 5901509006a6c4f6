/* Reading the rows of an integer product's A, one after another. */
#ifndef TL_KERNELS_SIMD_WINDOW_ROWS_H
#define TL_KERNELS_SIMD_WINDOW_ROWS_H

#include "kernels/integer_product.h"
#include "kernels/simd/dot.h"

typedef struct tl_row_reader {
    const tl_integer_product *product;
    int64_t pitch;
    const uint8_t *first, *end; /* the group's first channel, and the end of all the input */
    bool is_pointwise;          /* each row is the pixel of the same number */
    /* A plain window lies inside the image, and is `lines` runs of bytes that are `down` apart. The
     * next `plain_count` rows are such, from `corner` on, and `across` apart. */
    int64_t plain_count, across, down, run, lines;
    const uint8_t *corner;
    int64_t channels, row, image, at[TL_AXES];
} tl_row_reader;

TL_INLINE tl_row_reader tl_read_rows_from(const tl_integer_product *product, int64_t group,
                                          int64_t row) {
    int64_t pitch = product->groups * product->channels;
    int64_t bytes = product->images * tl_input_pixels(&product->window) * pitch;
    const tl_axis *height = &product->window.axes[TL_HEIGHT],
                  *width = &product->window.axes[TL_WIDTH];
    tl_row_reader reader = {product,
                            pitch,
                            product->a + group * product->channels,
                            product->a + bytes,
                            true,
                            .across = tl_wrapping_mul(width->stride, pitch),
                            .down = tl_wrapping_mul(height->dilation, width->in * pitch),
                            .run = width->size * pitch,
                            .lines = height->size,
                            .channels = product->channels,
                            .row = row,
                            .image = row};
    for (int a = TL_AXES - 1; a >= 0; a--) {
        const tl_axis *axis = &product->window.axes[a];
        reader.is_pointwise &=
            axis->size == 1 && axis->padding == 0 && axis->stride == 1 && axis->in == axis->out;
        reader.at[a] = reader.image % axis->out;
        reader.image /= axis->out;
    }
    return reader;
}

/* The input that a tap reads along an axis, or a number outside the axis. */
TL_INLINE int64_t tl_tap_source(const tl_row_reader *reader, int a, int64_t tap) {
    const tl_axis *axis = &reader->product->window.axes[a];
    if (!reader->product->is_transposed) return tl_tap_position(axis, reader->at[a], tap);
    int64_t spread = reader->at[a] + axis->padding - tap * axis->dilation;
    return spread % axis->stride ? -1 : spread / axis->stride;
}

/* Copies `from`, or for NULL the zero point. It may write a vector too many. */
TL_INLINE uint8_t *tl_append_run(const tl_row_reader *reader, uint8_t *to, const uint8_t *from,
                                 int64_t bytes) {
    tl_vb padding = (uint8_t)reader->product->a_zero_point + (tl_vb){0};
    if (from && reader->end - from < bytes + TL_VEC_BYTES) memcpy(to, from, (size_t)bytes);
    else
        for (int64_t i = 0; i < bytes; i += TL_VEC_BYTES)
            tl_vb_store(to + i, from ? tl_vb_load(from + i) : padding);
    return to + bytes;
}

static void tl_gather_window(const tl_row_reader *reader, uint8_t *to) {
    const tl_axis *axes = reader->product->window.axes, *width = &axes[TL_WIDTH];
    int64_t channels = reader->product->channels, pitch = reader->pitch, taps = width->size;
    int64_t left = tl_tap_position(width, reader->at[TL_WIDTH], 0);
    bool is_one_run = !reader->product->is_transposed && width->dilation == 1 &&
                      pitch == channels && left >= 0 && left + taps <= width->in;
    for (int64_t i = 0; i < axes[TL_DEPTH].size; i++) {
        int64_t d = tl_tap_source(reader, TL_DEPTH, i);
        for (int64_t j = 0; j < axes[TL_HEIGHT].size; j++) {
            int64_t h = tl_tap_source(reader, TL_HEIGHT, j);
            if (!tl_is_inside(&axes[TL_DEPTH], d) || !tl_is_inside(&axes[TL_HEIGHT], h)) {
                to = tl_append_run(reader, to, NULL, taps * channels);
                continue;
            }
            int64_t line = (reader->image * axes[TL_DEPTH].in + d) * axes[TL_HEIGHT].in + h;
            const uint8_t *pixels = reader->first + line * width->in * pitch;
            if (is_one_run) to = tl_append_run(reader, to, pixels + left * pitch, taps * channels);
            for (int64_t t = 0; !is_one_run && t < taps; t++) {
                int64_t w = tl_tap_source(reader, TL_WIDTH, t);
                to = tl_append_run(reader, to, tl_is_inside(width, w) ? pixels + w * pitch : NULL,
                                   channels);
            }
        }
    }
}

static void tl_find_plain_windows(tl_row_reader *reader) {
    const tl_integer_product *product = reader->product;
    const tl_axis *height = &product->window.axes[TL_HEIGHT],
                  *width = &product->window.axes[TL_WIDTH];
    int64_t top = tl_tap_position(height, reader->at[TL_HEIGHT], 0);
    int64_t bottom = tl_tap_position(height, reader->at[TL_HEIGHT], height->size - 1);
    int64_t left = tl_tap_position(width, reader->at[TL_WIDTH], 0),
            spare = width->in - width->size - left;
    const tl_axis *depth = &product->window.axes[TL_DEPTH];
    if (product->is_transposed || product->groups > 1 || width->dilation > 1 || depth->in > 1 ||
        depth->padding > 0 || top < 0 || bottom >= height->in || left < 0 || spare < 0)
        return;
    int64_t line_bytes = width->in * reader->pitch;
    const uint8_t *image = reader->first + reader->image * height->in * line_bytes;
    if (reader->end - (image + (bottom + 1) * line_bytes) < TL_VEC_BYTES) return;
    reader->corner = image + top * line_bytes + left * reader->pitch;
    reader->plain_count = spare / width->stride + 1;
}

/* The next row, where it lies or else in `buffer`, which has a vector to spare. Whole vectors may
 * be read from it, and what follows the row is arbitrary. */
TL_INLINE const uint8_t *tl_next_row(tl_row_reader *reader, uint8_t *buffer) {
    if (reader->is_pointwise) {
        const uint8_t *pixel = reader->first + reader->row++ * reader->pitch;
        return reader->end - pixel >= reader->channels + TL_VEC_BYTES
                   ? pixel
                   : memcpy(buffer, pixel, (size_t)reader->channels);
    }
    if (reader->plain_count == 0) tl_find_plain_windows(reader);
    if (reader->plain_count == 0) {
        tl_gather_window(reader, buffer);
    } else {
        int64_t run = reader->run, down = reader->down, lines = reader->lines;
        const uint8_t *corner = reader->corner;
        for (int64_t j = 0; j < lines; j++) {
            tl_vb_store(buffer + j * run, tl_vb_load(corner + j * down));
            for (int64_t i = TL_VEC_BYTES; i < run; i += TL_VEC_BYTES)
                tl_vb_store(buffer + j * run + i, tl_vb_load(corner + j * down + i));
        }
        if (--reader->plain_count) reader->corner += reader->across;
    }
    int a = TL_AXES - 1;
    for (; a >= 0 && ++reader->at[a] == reader->product->window.axes[a].out; a--) reader->at[a] = 0;
    reader->image += a < 0;
    return buffer;
}

#endif
