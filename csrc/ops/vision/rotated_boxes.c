/* The overlap of rotated boxes, each given as centre, width, height and angle in degrees. */
#include <math.h>

#include "base/threads.h"
#include "dispatch/op.h"

/* Each of four cuts can add a corner, or in degenerate cases at most double their number. */
enum { X, Y, WIDTH, HEIGHT, ANGLE, FIELDS, MOST_CORNERS = 64 };

typedef struct polygon {
    int count;
    double corners[MOST_CORNERS][2];
} polygon;

/* Keeps the part where side * corner[axis] <= limit. */
static void cut(const polygon *from, int axis, double side, double limit, polygon *to) {
    to->count = 0;
    for (int i = 0; i < from->count; i++) {
        const double *a = from->corners[i], *b = from->corners[(i + 1) % from->count];
        double a_beyond = side * a[axis] - limit, b_beyond = side * b[axis] - limit;
        for (int crosses = 0; crosses < 2; crosses++) {
            if (crosses ? (a_beyond <= 0) == (b_beyond <= 0) : !(a_beyond <= 0)) continue;
            double along = crosses ? a_beyond / (a_beyond - b_beyond) : 0,
                   *corner = to->corners[to->count++];
            for (int k = X; k <= Y; k++) corner[k] = a[k] + along * (b[k] - a[k]);
        }
    }
}

/* Counter-clockwise in an image, whose y axis points down. */
static void rotate(double point[2], double degrees) {
    double cosine = cos(degrees * (M_PI / 180)), sine = sin(degrees * (M_PI / 180)), x = point[X];
    point[X] = cosine * x + sine * point[Y];
    point[Y] = cosine * point[Y] - sine * x;
}

/* Works in the frame of `a`, where that box is upright about the origin. */
static double shared_area(const double *a, const double *b) {
    double centre[] = {b[X] - a[X], b[Y] - a[Y]}, across[] = {b[WIDTH] / 2, 0},
           down[] = {0, b[HEIGHT] / 2};
    if (2 * hypot(centre[X], centre[Y]) > hypot(a[WIDTH], a[HEIGHT]) + hypot(b[WIDTH], b[HEIGHT]))
        return 0;
    rotate(centre, -a[ANGLE]);
    rotate(across, b[ANGLE] - a[ANGLE]);
    rotate(down, b[ANGLE] - a[ANGLE]);
    polygon shape, half_cut;
    shape.count = 4;
    for (int i = 0; i < 4; i++)
        for (int k = X; k <= Y; k++)
            shape.corners[i][k] = centre[k] + (i == 1 || i == 2 ? across[k] : -across[k]) +
                                  (i >= 2 ? down[k] : -down[k]);
    for (int axis = X; axis <= Y; axis++) {
        cut(&shape, axis, 1, fabs(a[WIDTH + axis]) / 2, &half_cut);
        cut(&half_cut, axis, -1, fabs(a[WIDTH + axis]) / 2, &shape);
    }
    double twice = 0;
    for (int i = 0; i < shape.count; i++) {
        const double *corner = shape.corners[i], *next = shape.corners[(i + 1) % shape.count];
        twice += corner[X] * next[Y] - corner[Y] * next[X];
    }
    return fabs(twice) / 2;
}

typedef struct overlap_job {
    const tl_tensor *boxes[2];
    float *ratios;
} overlap_job;

static void compare_pairs(void *context, int64_t begin, int64_t end) {
    const overlap_job *job = context;
    const double negligible_area = 1e-14;
    int64_t columns = job->boxes[1]->layout.sizes[0];
    for (int64_t i = begin; i < end; i++) {
        const double *a = (const double *)job->boxes[0]->data + i / columns * FIELDS;
        const double *b = (const double *)job->boxes[1]->data + i % columns * FIELDS;
        double first = a[WIDTH] * a[HEIGHT], second = b[WIDTH] * b[HEIGHT],
               shared = shared_area(a, b);
        job->ratios[i] = first < negligible_area || second < negligible_area
                             ? 0
                             : (float)(shared / (first + second - shared));
    }
}

static tl_status plan_overlaps(tl_call *call) {
    int64_t sizes[2];
    for (int i = 0; i < 2; i++) {
        const tl_layout *boxes = tl_arg_layout(call, i);
        TL_REQUIRE(call,
                   boxes->rank == 2 && boxes->sizes[1] == FIELDS && tl_dtype_is_float(boxes->dtype),
                   "expected float boxes of shape [N, 5]");
        sizes[i] = boxes->sizes[0];
    }
    tl_contiguous_layout(tl_plan_result(call, 0), TL_FLOAT32, 2, sizes);
    return TL_OK;
}

static tl_status run_overlaps(tl_call *call) {
    tl_tensor *result = tl_result_tensor(call, 0);
    overlap_job job = {.ratios = (float *)result->data};
    for (int i = 0; i < 2; i++)
        TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, i), TL_FLOAT64, &job.boxes[i]));
    tl_stoppable_for(tl_numel(&result->layout), 512, compare_pairs, &job);
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_PLANNED("torchvision::box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor", TL_PURE,
                plan_overlaps, run_overlaps)},
};
TL_OPERATORS(rotated_boxes, rows);
