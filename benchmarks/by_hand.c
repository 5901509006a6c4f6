/* The programs of loop_kinds.py as a C programmer would write them. limit.py builds this file with
 * -O3 -march=native -ffast-math. Sizes are run-time values, and there is one thread. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* NOLINTBEGIN(misc-unused-parameters): every size is passed */

void time_warp(float *out, const float *distance, int rows, int columns) {
    float table[rows + 1][columns + 1];
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) table[i][j] = 1e6F;
    table[0][0] = 0;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++)
            out[i * columns + j] = table[i + 1][j + 1] =
                distance[i * columns + j] +
                fminf(table[i][j], fminf(table[i][j + 1], table[i + 1][j]));
}

void edit_distance(int64_t *restrict row, const int64_t *a, int m, const int64_t *b, int n) {
    for (int j = 0; j <= n; j++) row[j] = j;
    for (int i = 0; i < m; i++) {
        int64_t diagonal = row[0]++;
        for (int j = 0; j < n; j++) {
            int64_t above = row[j + 1];
            row[j + 1] = MIN(MIN(above, row[j]) + 1, diagonal + (a[i] != b[j]));
            diagonal = above;
        }
    }
}

void knapsack(float *restrict best, const int64_t *weights, int count, const float *values,
              int same_count, int capacity) {
    for (int room = 0; room <= capacity; room++) best[room] = 0;
    for (int i = 0; i < count; i++)
        for (int room = capacity; room >= weights[i]; room--)
            best[room] = fmaxf(best[room], best[room - weights[i]] + values[i]);
}

void longest_rise(int64_t *restrict lengths, const float *x, int n) {
    for (int i = 0; i < n; i++) {
        int64_t longest = 1;
        for (int j = 0; j < i; j++)
            if (x[j] < x[i] && lengths[j] >= longest) longest = lengths[j] + 1;
        lengths[i] = longest;
    }
}

void hidden_markov(float *restrict out, const float *likelihoods, int steps, int n,
                   const float *transitions) {
    float first[n], next[n];
    for (int i = 0; i < n; i++) first[i] = 1.0F / (float)n;
    const float *belief = first;
    for (int t = 0; t < steps; belief = out + t++ * n) {
        float total = 0;
        for (int j = 0; j < n; j++) next[j] = 0;
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) next[j] += belief[i] * transitions[i * n + j];
        for (int j = 0; j < n; j++) total += next[j] *= likelihoods[t * n + j];
        for (int j = 0; j < n; j++) out[t * n + j] = next[j] / total;
    }
}

void substitution(float *restrict x, const float *lower, int n, int same_n, const float *b) {
    for (int i = 0; i < n; i++) {
        float known = 0;
        for (int j = 0; j < i; j++) known += lower[i * n + j] * x[j];
        x[i] = (b[i] - known) / lower[i * n + i];
    }
}

void advantages(float *restrict out, const float *rewards, int steps, int n, const float *values,
                int rows, int columns, const bool *done) {
    float running[n];
    for (int i = 0; i < n; i++) running[i] = 0;
    for (int t = steps - 1; t >= 0; t--)
        for (int i = 0; i < n; i++) {
            float alive = !done[t * n + i];
            float delta =
                rewards[t * n + i] + 0.99F * values[(t + 1) * n + i] * alive - values[t * n + i];
            out[t * n + i] = running[i] = delta + 0.99F * 0.95F * alive * running[i];
        }
}

void compressor(float *restrict out, const float *x, int n) {
    float level = 0;
    for (int t = 0; t < n; t++) {
        float size = fabsf(x[t]);
        level += (size > level ? 0.2F : 0.01F) * (size - level);
        out[t] = x[t] / (1 + level);
    }
}

void biquad(float *restrict out, const float *x, int n, const float *taps) {
    float x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (int t = 0; t < n; t++) {
        out[t] = taps[0] * x[t] + taps[1] * x1 + taps[2] * x2 - taps[3] * y1 - taps[4] * y2;
        x2 = x1, x1 = x[t], y2 = y1, y1 = out[t];
    }
}

void adaptive_filter(float *restrict errors, const float *x, int length, const float *wanted, int n,
                     int width) {
    float weights[width];
    for (int i = 0; i < width; i++) weights[i] = 0;
    for (int t = 0; t < n; t++) {
        float error = wanted[t];
        for (int i = 0; i < width; i++) error -= weights[i] * x[t + i];
        for (int i = 0; i < width; i++) weights[i] += 0.01F * error * x[t + i];
        errors[t] = error;
    }
}

void kalman(float *restrict path, const float *readings, int n) {
    float estimate = readings[0], variance = 1;
    for (int t = 0; t < n; t++) {
        variance += 0.01F;
        float gain = variance / (variance + 0.5F);
        path[t] = estimate += gain * (readings[t] - estimate);
        variance *= 1 - gain;
    }
}

static void pull(float *restrict y, const float *transposed, const float *x, int n) {
    for (int i = 0; i < n; i++) y[i] = 0;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) y[i] += transposed[j * n + i] * x[j];
    for (int i = 0; i < n; i++) y[i] = tanhf(y[i]) - x[i];
}

void midpoint(float *path, const float *state, int n, const float *coupling, int rows, int columns,
              int steps) {
    float a[n], middle[n], transposed[n * n];
    for (int i = 0; i < n * n; i++) transposed[i] = coupling[i % n * n + i / n];
    for (int t = 0; t < steps; state = path + t++ * n) {
        pull(a, transposed, state, n);
        for (int i = 0; i < n; i++) middle[i] = state[i] + 0.005F * a[i];
        pull(a, transposed, middle, n);
        for (int i = 0; i < n; i++) path[t * n + i] = state[i] + 0.01F * a[i];
    }
}

void neurons(float *restrict spikes, const float *current, int steps, int n) {
    float voltage[n];
    for (int i = 0; i < n; i++) voltage[i] = 0;
    for (int t = 0; t < steps; t++)
        for (int i = 0; i < n; i++) {
            float next = 0.875F * voltage[i] + current[t * n + i];
            voltage[i] = next > 1 ? 0 : next;
            spikes[t * n + i] = next > 1;
        }
}

void pendulum(float *restrict path, const float *start, int two, int steps) {
    float angle = start[0], speed = start[1];
    for (int t = 0; t < steps; t++) {
        speed -= 0.01F * (9.8F * sinf(angle) + 0.5F * speed);
        path[t] = angle += 0.01F * speed;
    }
}

void mandelbrot(int64_t *counts, int size) {
    for (int row = 0; row < size; row++)
        for (int column = 0; column < size; column++) {
            double x = 0, y = 0;
            int count = 0;
            for (; count < 24 && x * x + y * y < 4; count++) {
                double next = x * x - y * y + column / 8.0 - 2;
                y = 2 * x * y + row / 8.0 - 1.5;
                x = next;
            }
            counts[row * size + column] = count;
        }
}

void metropolis(float *restrict samples, const float *moves, int n, const float *draws) {
    double x = 0;
    for (int t = 0; t < n; t++) {
        double proposal = x + moves[t];
        if (draws[t] < exp(0.5 * (x * x - proposal * proposal))) x = proposal;
        samples[t] = (float)x;
    }
}

void markov_chain(int64_t *restrict path, const float *cumulative, int states, int same_states,
                  const float *draws, int n) {
    for (int t = 0, state = 0; t < n; t++) {
        int below = 0;
        for (int j = 0; j < states; j++) below += cumulative[state * states + j] < draws[t];
        path[t] = state = MIN(below, states - 1);
    }
}

void bandit(float *restrict pulls, const float *payoffs, int steps, int arms) {
    float worth[arms];
    for (int i = 0; i < arms; i++) worth[i] = 1, pulls[i] = 0;
    for (int t = 0; t < steps; t++) {
        int arm = 0;
        for (int i = 1; i < arms; i++) arm = worth[i] > worth[arm] ? i : arm;
        pulls[arm]++;
        worth[arm] += 0.125F * (payoffs[t * arms + arm] - worth[arm]);
    }
}

/* NOLINTEND(misc-unused-parameters) */

void diffusion(float *restrict u, const float *start, int n, int steps) {
    float change[n];
    memcpy(u, start, n * sizeof *u);
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) change[i] = 0.2f * (u[i + 1] - 2 * u[i] + u[i - 1]);
        for (int i = 1; i < n - 1; i++) u[i] += change[i];
    }
}

void gravity(float (*restrict places)[3], const float *start, int n, int dims, int steps) {
    float speeds[n][3];
    memcpy(places, start, n * dims * sizeof *start);
    memset(speeds, 0, sizeof speeds);
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) {
            float pull[3] = {0};
            for (int j = 0; j < n; j++) {
                float gap[3], square = 0.1f;
                for (int d = 0; d < 3; d++) gap[d] = places[j][d] - places[i][d];
                for (int d = 0; d < 3; d++) square += gap[d] * gap[d];
                for (int d = 0; d < 3; d++) pull[d] += gap[d] / (square * sqrtf(square));
            }
            for (int d = 0; d < 3; d++) speeds[i][d] += 0.001f * pull[d];
        }
        for (int i = 0; i < n; i++)
            for (int d = 0; d < 3; d++) places[i][d] += 0.001f * speeds[i][d];
    }
}

void shortest_paths(float *restrict out, const float *lengths, int n, int columns) {
    float row[n];
    memcpy(out, lengths, n * columns * sizeof *out);
    for (int k = 0; k < n; k++) {
        memcpy(row, out + k * n, sizeof row);
        for (int i = 0; i < n; i++) {
            float first = out[i * n + k];
            for (int j = 0; j < n; j++) out[i * n + j] = fminf(out[i * n + j], first + row[j]);
        }
    }
}
