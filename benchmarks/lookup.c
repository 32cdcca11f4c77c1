/* The peer: a whole lookup in float32 for p = 4 and epsilon = 1, with the shape fixed at compile time. */
#include <string.h>

enum { TERMS = INPUTS + 1, COLUMNS = TERMS + OUTPUTS, PADDED = COLUMNS + 3, BLOCK = 256 };

static void add_tile(float rows[][BLOCK], int count, int i, int j, float gram[][PADDED]) {
    float s00 = 0, s01 = 0, s02 = 0, s03 = 0, s10 = 0, s11 = 0, s12 = 0, s13 = 0;
    for (int k = 0; k < count; k++) {
        float a = rows[i][k], b = rows[i + 1][k];
        s00 += a * rows[j][k], s01 += a * rows[j + 1][k], s02 += a * rows[j + 2][k], s03 += a * rows[j + 3][k];
        s10 += b * rows[j][k], s11 += b * rows[j + 1][k], s12 += b * rows[j + 2][k], s13 += b * rows[j + 3][k];
    }
    gram[i][j] += s00, gram[i][j + 1] += s01, gram[i][j + 2] += s02, gram[i][j + 3] += s03;
    gram[i + 1][j] += s10, gram[i + 1][j + 1] += s11, gram[i + 1][j + 2] += s12, gram[i + 1][j + 3] += s13;
}

static void lookup(const float *memory, const float *metric, const float *ridge, const float *query, float *answer) {
    _Alignas(64) static float rows[PADDED][BLOCK];
    float gram[PADDED][PADDED];
    memset(gram, 0, sizeof gram);
    for (int start = 0; start < SAMPLES; start += BLOCK) {
        int count = SAMPLES - start < BLOCK ? SAMPLES - start : BLOCK;
        const float *block = memory + start;
        for (int k = 0; k < count; k++) {
            float total = 1;
#pragma GCC unroll 64
            for (int j = 0; j < INPUTS; j++) {
                float gap = block[j * SAMPLES + k] - query[j];
                total += metric[j] * gap * gap;
            }
            rows[INPUTS][k] = 1 / (total * total);
        }
        for (int j = 0; j < INPUTS; j++)
            for (int k = 0; k < count; k++) rows[j][k] = (block[j * SAMPLES + k] - query[j]) * rows[INPUTS][k];
        for (int j = TERMS; j < COLUMNS; j++)
            for (int k = 0; k < count; k++) rows[j][k] = block[(j - 1) * SAMPLES + k] * rows[INPUTS][k];
        for (int i = 0; i < TERMS; i += 2)
            for (int j = i; j < COLUMNS; j += 4) add_tile(rows, count, i, j, gram);
    }
    for (int j = 0; j < INPUTS; j++) gram[j][j] += ridge[j] * gram[INPUTS][INPUTS];
    for (int k = 0; k < INPUTS; k++)
        for (int i = k + 1; i < TERMS; i++) {
            float ratio = gram[k][i] / gram[k][k];
            for (int j = i; j < COLUMNS; j++) gram[i][j] -= ratio * gram[k][j];
        }
    for (int j = 0; j < OUTPUTS; j++) answer[j] = gram[INPUTS][TERMS + j] / gram[INPUTS][INPUTS];
}

/* `memory` has a row for each input and then each output. */
void lookups(const float *memory, const float *metric, const float *ridge, const float *queries, int count, float *answers) {
    for (int at = 0; at < count; at++) lookup(memory, metric, ridge, queries + at * INPUTS, answers + at * OUTPUTS);
}
