// Bit masks of positions: masks[word * count + resample]. Selection is by radix: take all the
// undecided keys whose next bit is 0 if they fit, or else look among them.

#ifndef WORDS
#define WORDS 4  // the most words that a segment touches in select_short
#endif

// The positions of [start, stop) that lie in a word.
__device__ inline u64 span_mask(int start, int stop, int word) {
    const int low = start - 64 * word, high = stop - 64 * word;
    if (high <= 0) return 0;
    return (low > 0 ? ~0ull << low : ~0ull) & (high < 64 ? ~(~0ull << high) : ~0ull);
}

// A thread per (resample, segment), with the whole segment in registers.
extern "C" __global__ void select_short(u64 key, i64 first, int count, const int* bounds,
                                        const int* wanted, int segments, u64* masks) {
    for (int segment = blockIdx.y; segment < segments; segment += gridDim.y) {
        const int start = bounds[segment], stop = bounds[segment + 1], base = start / 64;
        for (i64 row = thread_x(); row < count; row += threads_x()) {
            const u64 seed = splitmix(key, first + row);
            u64 undecided[WORDS], chosen[WORDS], low[WORDS];
#pragma unroll
            for (int w = 0; w < WORDS; w++) {
                undecided[w] = span_mask(start, stop, base + w);
                chosen[w] = 0;
            }
            int needed = wanted[segment], n_undecided = stop - start;
            for (int plane = 0; needed && needed < n_undecided && plane < 64; plane++) {
                int n_low = 0;
#pragma unroll
                for (int w = 0; w < WORDS; w++) {
                    low[w] = undecided[w] & ~plane_word(seed, plane, base + w);
                    n_low += __popcll(low[w]);
                }
                const bool fits = n_low <= needed;
                const u64 everything = fits ? ~0ull : 0;
#pragma unroll
                for (int w = 0; w < WORDS; w++) {
                    chosen[w] |= low[w] & everything;
                    undecided[w] = low[w] ^ (undecided[w] & everything);
                }
                needed -= fits ? n_low : 0;
                n_undecided = fits ? n_undecided - n_low : n_low;
            }
#pragma unroll
            for (int w = 0; w < WORDS; w++) {
                const u64 mask = needed ? chosen[w] | undecided[w] : chosen[w];
                // Neighbouring segments share words.
                if (mask) atomicOr(&masks[(i64)(base + w) * count + row], mask);
            }
        }
    }
}

struct Split {
    u64 chosen, undecided;
};

// Replays the first `depth` decisions on one word. Most words empty after about eight.
__device__ inline Split replay(u64 seed, int word, u64 members, u64 fitted, int depth) {
    Split split = {0, members};
    for (int plane = 0; plane < depth && split.undecided; plane++) {
        const u64 low = split.undecided & ~plane_word(seed, plane, word);
        const bool fits = (fitted >> plane) & 1;
        split.chosen |= fits ? low : 0;
        split.undecided = fits ? split.undecided ^ low : low;
    }
    return split;
}

// A block per (resample, segment) and a pass per plane. Replaying is cheaper than memory.
extern "C" __global__ void select_long(u64 key, i64 first, int count, const int* bounds,
                                       const int* wanted, int segments, u64* masks) {
    for (int segment = blockIdx.y; segment < segments; segment += gridDim.y) {
        const int start = bounds[segment], stop = bounds[segment + 1];
        const int mine = start / 64 + threadIdx.x, last = (stop - 1) / 64;
        for (i64 row = blockIdx.x; row < count; row += gridDim.x) {
            const u64 seed = splitmix(key, first + row);
            u64 fitted = 0;
            int needed = wanted[segment], depth = 0;
            for (; needed && depth < 64; depth++) {
                int n_low = 0;
                for (int word = mine; word <= last; word += blockDim.x) {
                    const Split split = replay(seed, word, span_mask(start, stop, word), fitted, depth);
                    if (split.undecided)
                        n_low += __popcll(split.undecided & ~plane_word(seed, depth, word));
                }
                n_low = block_reduce(n_low);
                if (n_low <= needed) {
                    fitted |= 1ull << depth;
                    needed -= n_low;
                }
            }
            for (int word = mine; word <= last; word += blockDim.x) {
                const Split split = replay(seed, word, span_mask(start, stop, word), fitted, depth);
                atomicOr(&masks[(i64)word * count + row], split.chosen);
            }
        }
    }
}

// Sign flips need only the first plane.
extern "C" __global__ void leading_bits(u64 key, i64 first, int count, int words, u64* masks) {
    for (i64 row = thread_x(); row < count; row += threads_x()) {
        const u64 seed = splitmix(key, first + row);
        for (int word = blockIdx.y; word < words; word += gridDim.y)
            masks[(i64)word * count + row] = plane_word(seed, 0, word);
    }
}
