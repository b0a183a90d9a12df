// Reductions. Each blockIdx.y takes a share of a row and writes its own partial sum, so that the
// order of additions, and with it the result, is the same on every run.

// tables[column][word][nibble][16] holds the sum for each value of each nibble of a mask. One
// nibble's entries fill one cache line, so a warp's look-up is a single access.
extern "C" __global__ void masked_sums(const u64* masks, int count, int words, const double* tables,
                                       int columns, double* partial) {
    for (i64 row = thread_x(); row < count; row += threads_x()) {
        for (int column = 0; column < columns; column++) {
            double sum = 0;
            for (int word = blockIdx.y; word < words; word += gridDim.y) {
                const double* table = tables + ((i64)column * words + word) * 256;
                const u64 mask = masks[(i64)word * count + row];
#pragma unroll
                for (int nibble = 0; nibble < 8; nibble++)
                    sum += table[16 * nibble + ((mask >> (4 * nibble)) & 15)];
                if (mask >> 32) {
#pragma unroll
                    for (int nibble = 8; nibble < 16; nibble++)
                        sum += table[16 * nibble + ((mask >> (4 * nibble)) & 15)];
                }
            }
            partial[((i64)blockIdx.y * count + row) * columns + column] = sum;
        }
    }
}

// The sum over i < j of fixed[i][j] * moving[p[i]][p[j]], a warp to each i. Blocks that run
// together differ in the resample, so they share their rows of `fixed` in cache.
extern "C" __global__ void pair_sums(const int* indices, int count, int size, const double* fixed,
                                     const double* moving, int levels, double* partial) {
    const int warps = blockDim.x / 32, lane = threadIdx.x % 32;
    for (i64 row = blockIdx.x; row < count; row += gridDim.x) {
        const int* p = indices + row * size;
        double sum = 0;
        for (int i = blockIdx.y * warps + threadIdx.x / 32; i < size; i += gridDim.y * warps) {
            const double* left = fixed + (i64)i * size;
            const double* right = moving + (i64)p[i] * levels;
            for (int j = i + 1 + lane; j < size; j += 32) sum += left[j] * right[p[j]];
        }
        sum = block_reduce(sum);
        if (threadIdx.x == 0) partial[(i64)blockIdx.y * count + row] = sum;
    }
}
