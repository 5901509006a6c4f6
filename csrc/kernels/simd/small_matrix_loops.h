/* The routines of kernels/small_matrices.h for one type of element, T. They work on a group of
 * matrices at once, one in each lane of a V. The includer defines both types, NAMED(name),
 * LANE(v, lane), CONJUGATE(v), REAL(t) and MAGNITUDE(t); and IS_TINY, to give the commonest sizes
 * loops of their own. */

#define GROUP ((int)(sizeof(V) / sizeof(T))) // NOLINT(bugprone-sizeof-expression)
/* The last group may have lanes to spare. They hold ones, and are never stored. */
#define EACH_GROUP(first, lanes)                                                                   \
    for (int64_t first = begin, lanes; (lanes = TL_MIN(end - first, GROUP)) > 0; first += GROUP)

/* Of matrices that lie `step` elements apart, `count` elements each. */
INLINE void NAMED(gather)(V *to, const T *from, int64_t step, int count, int64_t lanes) {
    for (int i = 0; i < count && lanes < GROUP; i++) to[i] = (V){0} + 1;
    for (int64_t lane = 0; lane < lanes; lane++, from += step)
#pragma GCC unroll 4
        for (int i = 0; i < count; i++) LANE(to[i], lane) = from[i];
}

INLINE void NAMED(scatter)(T *to, const V *from, int64_t step, int count, int64_t lanes) {
    for (int64_t lane = 0; lane < lanes; lane++, to += step)
#pragma GCC unroll 4
        for (int i = 0; i < count; i++) to[i] = LANE(from[i], lane);
}

static void NAMED(transpose)(V *a, int n, bool conjugates) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i <= j; i++) {
            V above = a[i + j * n], below = a[j + i * n];
            a[i + j * n] = conjugates ? CONJUGATE(below) : below;
            a[j + i * n] = conjugates ? CONJUGATE(above) : above;
        }
}

/* Brings the largest element from row `k` down in column `k` to that row, and gives its old one. */
INLINE int NAMED(pivot)(V *a, int rows, int columns, int k, int64_t lane) {
    int best = k;
    const V *column = &a[k * (ptrdiff_t)rows];
#pragma GCC unroll 4
    for (int i = k + 1; i < rows; i++)
        best = MAGNITUDE(LANE(column[i], lane)) > MAGNITUDE(LANE(column[best], lane)) ? i : best;
#pragma GCC unroll 4
    for (int j = 0; j < columns; j++, a += rows) {
        T kept = LANE(a[k], lane);
        LANE(a[k], lane) = LANE(a[best], lane);
        LANE(a[best], lane) = kept;
    }
    return best;
}

INLINE void NAMED(lu_of)(int rows, int columns, const tl_small_matrices *job, int64_t begin,
                         int64_t end) {
    int size = rows * columns, diagonal = TL_MIN(rows, columns);
    V room[TL_SMALL_SIDE * TL_SMALL_SIDE];
    EACH_GROUP(first, lanes) {
        T *stored = (T *)job->a + first * size;
        V *a = GROUP == 1 ? (V *)stored : room;
        if (GROUP > 1) NAMED(gather)(a, stored, size, size, lanes);
#pragma GCC unroll 4
        for (int k = 0; k < diagonal; k++) {
            V *column = &a[k * (ptrdiff_t)rows];
            for (int64_t lane = 0; lane < lanes; lane++)
                job->pivots[(first + lane) * diagonal + k] =
                    NAMED(pivot)(a, rows, columns, k, lane) + 1;
            V pivot = column[k];
            for (int64_t lane = 0; lane < lanes; lane++) {
                if (TL_LIKELY(LANE(column[k], lane) != 0)) continue;
                LANE(pivot, lane) = 1;
                if (job->infos[first + lane] == 0) job->infos[first + lane] = k + 1;
            }
            /* Dividing leaves an exact zero where one row is the same as another. */
            for (int i = k + 1; i < rows; i++) column[i] /= pivot;
            for (int j = k + 1; j < columns; j++) {
                V above = a[k + j * rows];
                for (int i = k + 1; i < rows; i++) a[i + j * rows] -= column[i] * above;
            }
        }
        if (GROUP > 1) NAMED(scatter)(stored, a, size, size, lanes);
    }
}

static void NAMED(lu)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices *job = context;
    int side = IS_TINY && job->rows == job->columns ? job->rows : 0;
    if (side == 3) NAMED(lu_of)(3, 3, job, begin, end);
    else if (side == 4) NAMED(lu_of)(4, 4, job, begin, end);
    else NAMED(lu_of)(job->rows, job->columns, job, begin, end);
}

/* Solves for one column with a triangle of `a`. */
INLINE void NAMED(eliminate)(int n, bool is_upper, bool is_unit, const V *restrict a,
                             V *restrict x) {
#pragma GCC unroll 4
    for (int step = 0; step < n; step++) {
        int k = is_upper ? n - 1 - step : step;
        V solved = x[k] = is_unit ? x[k] : x[k] / a[k + k * n];
        for (int i = is_upper ? 0 : k + 1; i < (is_upper ? k : n); i++)
            x[i] -= a[i + k * n] * solved;
    }
}

INLINE void NAMED(gather_operand)(V *a, int n, const tl_small_matrices *job, int64_t first,
                                  int64_t lanes) {
    int size = n * n;
    NAMED(gather)(a, (const T *)job->a + first * size, size, size, lanes);
    if (job->is_transposed) NAMED(transpose)(a, n, job->is_conjugated);
}

/* The exchanges of rows come before the two triangles, or after them if those are transposed. */
INLINE void NAMED(lu_solve_of)(int n, bool is_transposed, const tl_small_matrices *job,
                               int64_t begin, int64_t end) {
    int order[GROUP][TL_SMALL_SIDE];
    bool inverts = job->inverts;
    int64_t step = n * job->sides;
    V room[TL_SMALL_SIDE * TL_SMALL_SIDE], column[TL_SMALL_SIDE] = {0};
    EACH_GROUP(first, lanes) {
        const V *a = GROUP == 1 && !is_transposed ? (const V *)job->a + first * n * n : room;
        if (GROUP > 1 || is_transposed) NAMED(gather_operand)(room, n, job, first, lanes);
        for (int64_t lane = 0; lane < lanes; lane++)
            find_order(job->pivots + (first + lane) * n, n, order[lane]);
        T *x = (T *)job->x + first * step;
        for (int64_t side = 0; side < job->sides; side++, x += n) {
            if (is_transposed) NAMED(gather)(column, x, step, n, lanes);
            for (int64_t lane = 0; lane < lanes && !is_transposed; lane++)
#pragma GCC unroll 4
                for (int k = 0; k < n; k++)
                    LANE(column[k], lane) =
                        inverts ? (T)(order[lane][k] == side) : x[lane * step + order[lane][k]];
            NAMED(eliminate)(n, false, !is_transposed, a, column);
            NAMED(eliminate)(n, true, is_transposed, a, column);
            if (!is_transposed) NAMED(scatter)(x, column, step, n, lanes);
            for (int64_t lane = 0; lane < lanes && is_transposed; lane++)
                for (int k = 0; k < n; k++) x[lane * step + order[lane][k]] = LANE(column[k], lane);
        }
    }
}

static void NAMED(lu_solve)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices *job = context;
    int side = IS_TINY && !job->is_transposed ? job->rows : 0;
    if (side == 3) NAMED(lu_solve_of)(3, false, job, begin, end);
    else if (side == 4) NAMED(lu_solve_of)(4, false, job, begin, end);
    else NAMED(lu_solve_of)(job->rows, job->is_transposed, job, begin, end);
}

static void NAMED(determinant)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices *job = context;
    int n = job->rows;
    for (int64_t m = begin; m < end; m++) {
        const T *a = (const T *)job->a + m * n * n;
        T product = a[0];
        int exchanges = 0;
        for (int k = 1; k < n; k++) product *= a[k + k * n];
        for (int k = 0; k < n; k++) exchanges += job->pivots[m * n + k] != k + 1;
        ((T *)job->x)[m] = product * (T)(1 - exchanges % 2 * 2);
    }
}

/* The upper factor of a matrix is the transpose of the lower factor of its transpose. */
static void NAMED(cholesky)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices *job = context;
    int n = job->rows, size = n * n;
    V a[TL_SMALL_SIDE * TL_SMALL_SIDE];
    EACH_GROUP(first, lanes) {
        NAMED(gather)(a, (T *)job->a + first * size, size, size, lanes);
        if (job->is_upper) NAMED(transpose)(a, n, false);
        for (int j = 0; j < n; j++) {
            V *column = &a[j * (ptrdiff_t)n];
            for (int k = 0; k < j; k++) {
                V factor = CONJUGATE(a[j + k * n]);
                for (int i = j; i < n; i++) column[i] -= a[i + k * n] * factor;
            }
            V root = (V){0} + 1;
            for (int64_t lane = 0; lane < lanes; lane++) {
                double square = REAL(LANE(column[j], lane));
                if (TL_LIKELY(square > 0))
                    LANE(root, lane) = LANE(column[j], lane) = (T)sqrt(square);
                else if (job->infos[first + lane] == 0) job->infos[first + lane] = j + 1;
            }
            for (int i = j + 1; i < n; i++) column[i] /= root;
        }
        if (job->is_upper) NAMED(transpose)(a, n, false);
        NAMED(scatter)((T *)job->a + first * size, a, size, size, lanes);
    }
}

static void NAMED(triangle)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices *job = context;
    int n = job->rows;
    int64_t step = n * job->sides;
    V a[TL_SMALL_SIDE * TL_SMALL_SIDE], column[TL_SMALL_SIDE];
    EACH_GROUP(first, lanes) {
        NAMED(gather_operand)(a, n, job, first, lanes);
        T *x = (T *)job->x + first * step;
        for (int64_t side = 0; side < job->sides; side++, x += n) {
            NAMED(gather)(column, x, step, n, lanes);
            NAMED(eliminate)(n, job->is_upper != job->is_transposed, job->is_unit, a, column);
            NAMED(scatter)(x, column, step, n, lanes);
        }
    }
}

#undef T
#undef V
#undef NAMED
#undef IS_TINY
