/* The routines of small_matrices.h for one type of element. The includer defines ELEMENT,
 * NAMED(name), CONJUGATE(x), REAL(x), MAGNITUDE(x), and SPECIALISED: whether the commonest sizes
 * get unrolled loops of their own. */

typedef ELEMENT NAMED(element);
#define T NAMED(element)

INLINE void NAMED(swap)(T *a, T *b) {
    T kept = *a;
    *a = *b;
    *b = kept;
}

INLINE void NAMED(factorise)(int rows, int columns, T *a, int32_t *pivots, int32_t *info) {
    TL_UNROLL_4
    for (int k = 0; k < rows; k++) {
        if (k == columns) break;
        T *column = a + k * rows;
        int best = k;
        TL_UNROLL_4
        for (int i = k + 1; i < rows; i++)
            best = MAGNITUDE(column[i]) > MAGNITUDE(column[best]) ? i : best;
        pivots[k] = best + 1;
        TL_UNROLL_4
        for (int j = 0; j < columns; j++) NAMED(swap)(a + k + j * rows, a + best + j * rows);
        T pivot = column[k];
        if (pivot == 0) {
            if (*info == 0) *info = k + 1;
            continue;
        }
        /* Dividing leaves an exact zero where one row is a multiple of another. */
        TL_UNROLL_4
        for (int i = k + 1; i < rows; i++) column[i] /= pivot;
        TL_UNROLL_4
        for (int j = k + 1; j < columns; j++) {
            T above = a[k + j * rows];
            TL_UNROLL_4
            for (int i = k + 1; i < rows; i++) a[i + j * rows] -= column[i] * above;
        }
    }
}

/* Solves for one column with a triangle of `a` as it is stored. */
INLINE void NAMED(eliminate)(int n, bool is_upper, bool is_unit, const T *restrict a,
                             T *restrict x) {
    TL_UNROLL_4
    for (int step = 0; step < n; step++) {
        int k = is_upper ? n - 1 - step : step;
        T solved = x[k] = is_unit ? x[k] : x[k] / a[k + k * n];
        int first = is_upper ? 0 : k + 1, end = is_upper ? k : n;
        TL_UNROLL_4
        for (int i = first; i < end; i++) x[i] -= a[i + k * n] * solved;
    }
}

/* `a` itself, or its transpose in `room`. */
static const T *NAMED(operand)(const tl_small_matrices *job, const T *a, T *room) {
    if (!job->is_transposed) return a;
    for (int j = 0, n = job->rows; j < n; j++)
        for (int i = 0; i < n; i++)
            room[j + i * n] = job->is_conjugated ? CONJUGATE(a[i + j * n]) : a[i + j * n];
    return room;
}

INLINE void NAMED(lu_of_size)(const tl_small_matrices *job, int64_t m, int rows, int columns) {
    NAMED(factorise)
    (rows, columns, (T *)job->a + m * rows * columns, job->pivots + m * TL_MIN(rows, columns),
     job->infos + m);
}

INLINE void NAMED(lu_solve_of_size)(const tl_small_matrices *job, int64_t m, int n) {
    const T *a = (const T *)job->a + m * n * n;
    const int32_t *pivots = job->pivots + m * n;
    T *x = (T *)job->x + m * n * job->sides;
    int order[TL_SMALL_SIDE];
    TL_UNROLL_4
    for (int k = 0; k < n; k++) order[k] = k;
    TL_UNROLL_4
    for (int k = 0; k < n; k++) {
        int moved = order[k];
        order[k] = order[pivots[k] - 1];
        order[pivots[k] - 1] = moved;
    }
    for (int64_t side = 0; side < job->sides; side++, x += n) {
        T column[TL_SMALL_SIDE];
        TL_UNROLL_4
        for (int k = 0; k < n; k++) column[k] = job->inverts ? (T)(order[k] == side) : x[order[k]];
        NAMED(eliminate)(n, false, true, a, column);
        NAMED(eliminate)(n, true, false, a, column);
        TL_UNROLL_4
        for (int k = 0; k < n; k++) x[k] = column[k];
    }
}

static void NAMED(solve_triangle)(int n, bool is_upper, bool is_unit, const T *a, T *x,
                                  int64_t sides) {
    for (int64_t side = 0; side < sides; side++, x += n)
        if (is_upper) NAMED(eliminate)(n, true, is_unit, a, x);
        else NAMED(eliminate)(n, false, is_unit, a, x);
}

static void NAMED(transposed_lu_solve)(const tl_small_matrices *job, int64_t m) {
    int n = job->rows;
    T room[TL_SMALL_SIDE * TL_SMALL_SIDE], *x = (T *)job->x + m * n * job->sides;
    const T *a = NAMED(operand)(job, (const T *)job->a + m * n * n, room);
    NAMED(solve_triangle)(n, false, false, a, x, job->sides);
    NAMED(solve_triangle)(n, true, true, a, x, job->sides);
    for (int64_t side = 0; side < job->sides; side++, x += n)
        for (int k = n; k-- > 0;) NAMED(swap)(x + k, x + job->pivots[m * n + k] - 1);
}

static void NAMED(lu)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices job = *(const tl_small_matrices *)context;
    int side = SPECIALISED && job.rows == job.columns ? job.rows : 0;
    for (int64_t m = begin; m < end; m++)
        if (side == 2) NAMED(lu_of_size)(&job, m, 2, 2);
        else if (side == 3) NAMED(lu_of_size)(&job, m, 3, 3);
        else if (side == 4) NAMED(lu_of_size)(&job, m, 4, 4);
        else NAMED(lu_of_size)(&job, m, job.rows, job.columns);
}

static void NAMED(lu_solve)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices job = *(const tl_small_matrices *)context;
    int side = SPECIALISED ? job.rows : 0;
    for (int64_t m = begin; m < end; m++)
        if (job.is_transposed) NAMED(transposed_lu_solve)(context, m);
        else if (side == 2) NAMED(lu_solve_of_size)(&job, m, 2);
        else if (side == 3) NAMED(lu_solve_of_size)(&job, m, 3);
        else if (side == 4) NAMED(lu_solve_of_size)(&job, m, 4);
        else NAMED(lu_solve_of_size)(&job, m, job.rows);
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
        ((T *)job->x)[m] = product * (1 - exchanges % 2 * 2);
    }
}

/* The upper factor of a matrix is the transpose of the lower factor of its transpose. */
static void NAMED(cholesky)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices *job = context;
    int n = job->rows, down = job->is_upper ? n : 1, across = job->is_upper ? 1 : n;
    for (int64_t m = begin; m < end; m++) {
        T *a = (T *)job->a + m * n * n;
        for (int j = 0; j < n && job->infos[m] == 0; j++) {
            T *column = a + j * across;
            for (int k = 0; k < j; k++) {
                const T *earlier = a + k * across;
                T factor = CONJUGATE(earlier[j * down]);
                for (int i = j; i < n; i++) column[i * down] -= earlier[i * down] * factor;
            }
            if (!(REAL(column[j * down]) > 0)) {
                job->infos[m] = j + 1;
                break;
            }
            column[j * down] = (T)sqrt(REAL(column[j * down]));
            for (int i = j + 1; i < n; i++) column[i * down] /= REAL(column[j * down]);
        }
    }
}

static void NAMED(triangle)(void *context, int64_t begin, int64_t end) {
    const tl_small_matrices *job = context;
    int n = job->rows;
    T room[TL_SMALL_SIDE * TL_SMALL_SIDE];
    for (int64_t m = begin; m < end; m++) NAMED(solve_triangle)
    (n, job->is_upper != job->is_transposed, job->is_unit,
     NAMED(operand)(job, (const T *)job->a + m * n * n, room), (T *)job->x + m * n * job->sides,
     job->sides);
}

static tl_range_fn *const NAMED(routines)[TL_SMALL_ROUTINE_COUNT] = {
    [TL_SMALL_LU] = NAMED(lu),
    [TL_SMALL_LU_SOLVE] = NAMED(lu_solve),
    [TL_SMALL_DETERMINANT] = NAMED(determinant),
    [TL_SMALL_CHOLESKY] = NAMED(cholesky),
    [TL_SMALL_TRIANGLE] = NAMED(triangle),
};

#undef T
#undef ELEMENT
#undef NAMED
