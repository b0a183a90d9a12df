// Each map's largest cluster and largest TFCE. maps.py says what those are, and loops/maps.py explains the basins.
// Along y a block takes whole maps, and along x their nodes.

#define FOR_EACH(node)                                                \
    for (i64 first = (i64)blockIdx.y * size; first < (i64)count * size; first += (i64)gridDim.y * size) \
        for (int node = thread_x(); node < size; node += threads_x())

constexpr i64 MAGNITUDE = 0x7fffffffffffffffll;
constexpr double HIGHEST = 1e30;  // as in maps.py

__device__ inline double height_of(const double* scores, const double* scaling, int size, int node) {
    const double height = (scores[node] - scaling[node]) * scaling[size + node];
    return height != height ? 0 : height > HIGHEST ? HIGHEST : height < -HIGHEST ? -HIGHEST : height;
}

// Clusters

extern "C" __global__ void mark_beyond(const double* scores, const double* scaling, int count, int size,
                                       double threshold, u8* sides, int* parents, double* totals) {
    FOR_EACH(node) {
        const double height = height_of(scores + first, scaling, size, node);
        sides[first + node] = (height > threshold) + 2 * (height < -threshold);
        parents[first + node] = node;
        totals[first + node] = 0;
    }
}

// A parent only ever falls. Whichever of two parents a node does not keep is joined to the other in turn.
extern "C" __global__ void join_neighbours(const u8* sides, const u32* starts, const u32* neighbours, int count,
                                           int size, int* parents) {
    FOR_EACH(node) {
        const u8 side = sides[first + node];
        if (!side) continue;
        for (u32 link = starts[node]; link < starts[node + 1]; link++) {
            int high = node, low = neighbours[link];
            if (low > high || sides[first + low] != side) continue;
            while (high != low) {
                const int former = atomicMin(parents + first + high, low);
                if (former == high) break;
                high = former > low ? former : low;
                low = min(former, low);
            }
        }
    }
}

// Follows each node's pointers for up to `steps`. A few rounds of this reach the end of any chain.
extern "C" __global__ void follow(const int* pointers, int count, int size, int steps, int* reached) {
    FOR_EACH(node) {
        int at = node;
        for (int step = 0; step < steps && pointers[first + at] != at; step++) at = pointers[first + at];
        reached[first + node] = at;
    }
}

extern "C" __global__ void add_to_roots(const double* scores, const double* scaling, const u8* sides,
                                        const int* roots, int count, int size, int by_mass, double* totals) {
    FOR_EACH(node) {
        const u8 side = sides[first + node];
        if (!side) continue;
        const double weight = by_mass ? height_of(scores + first, scaling, size, node) : 3.0 - 2 * side;
        atomicAdd(totals + first + roots[first + node], weight);
    }
}

// TFCE

extern "C" __global__ void pack(const double* scores, const double* scaling, int count, int size, int index_mask,
                                i64* keys) {
    FOR_EACH(node) {
        const double height = height_of(scores + first, scaling, size, node);
        keys[first + node] = (__double_as_longlong(height) & ~(i64)index_mask) | node;
    }
}

// How high a key lies on the side of another. It is negative on the other side.
__device__ inline i64 seen_from(i64 own, i64 key) { return key ^ (own & ~MAGNITUDE); }

extern "C" __global__ void ascend(const i64* keys, const u32* starts, const u32* neighbours, int count, int size,
                                  int index_mask, int* uphill) {
    FOR_EACH(node) {
        const i64 own = keys[first + node];
        i64 highest = own & MAGNITUDE;
        for (u32 link = starts[node]; link < starts[node + 1]; link++) {
            const i64 other = seen_from(own, keys[first + neighbours[link]]);
            highest = other > highest ? other : highest;
        }
        uphill[first + node] = highest & index_mask;
    }
}

// All that the merge needs of a node, so that it reads memory in order.
struct alignas(16) Visit {
    int basin, borders[2];  // the latter are other basins with a higher neighbour in them, or else its own
    int has_more;
};

extern "C" __global__ void find_borders(const i64* keys, const i64* ascending, const int* basins, const u32* starts,
                                        const u32* neighbours, int count, int size, int index_mask, int* visits) {
    FOR_EACH(place) {
        const i64 own = ascending[first + place];
        const int node = own & index_mask, basin = basins[first + node];
        Visit visit = {basin, {basin, basin}, 0};
        for (u32 link = starts[node]; link < starts[node + 1]; link++) {
            if (seen_from(own, keys[first + neighbours[link]]) < (own & MAGNITUDE)) continue;
            const int other = basins[first + neighbours[link]];
            if (other == basin || other == visit.borders[0] || other == visit.borders[1]) continue;
            visit.has_more |= visit.borders[1] != basin;
            visit.borders[1] = visit.borders[0];
            visit.borders[0] = other;
        }
        ((Visit*)visits)[first + place] = visit;
    }
}

// Kept at its basin's peak. `peak` is its best node's integral down to `level`, which is a height to the power.
struct Cluster {
    int parent, size;
    double peak, level;
};

__device__ inline int root_of(Cluster* clusters, int basin) {
    int root = clusters[basin].parent;
    while (clusters[root].parent != root) root = clusters[root].parent;
    return clusters[basin].parent = root;
}

// Returns the root of the two together.
__device__ inline int join(Cluster* clusters, const double* extents, int root, int basin) {
    const int other = root_of(clusters, basin);
    if (other == root) return root;
    const Cluster own = clusters[root], theirs = clusters[other];
    const double peak = theirs.peak + extents[theirs.size] * (theirs.level - own.level);
    const int larger = theirs.size > own.size ? other : root;
    clusters[root + other - larger].parent = larger;
    clusters[larger] = {larger, own.size + theirs.size, peak > own.peak ? peak : own.peak, own.level};
    return larger;
}

// One thread of a block takes one side of a map, since no two would take the same branches.
// `levels` are the sorted heights to the power.
extern "C" __global__ void merge(const i64* keys, const i64* ascending, const double* levels, const int* visits,
                                 const int* basins, const u32* starts, const u32* neighbours, int count, int size,
                                 int index_mask, const double* extents, double* space, double* largest) {
    if (threadIdx.x) return;
    const i64 first = (i64)blockIdx.x * size;
    Cluster* clusters = (Cluster*)space + first;
    int negatives = 0;
    for (int high = size; negatives < high;) {
        const int middle = (negatives + high) / 2;
        if (ascending[first + middle] < 0) negatives = middle + 1;
        else high = middle;
    }

    double best = 0;
    for (int place = (blockIdx.y ? negatives : size) - 1; place >= (blockIdx.y ? 0 : negatives); place--) {
        const i64 own = ascending[first + place];
        const double level = levels[first + place];
        const Visit visit = ((const Visit*)visits)[first + place];
        const int node = own & index_mask;
        if (visit.basin == node) clusters[node] = {node, 0, 0, level};
        int root = root_of(clusters, visit.basin);
        const Cluster before = clusters[root];
        clusters[root] = {root, before.size + 1, before.peak + extents[before.size] * (before.level - level), level};

        if (visit.borders[0] != visit.basin) root = join(clusters, extents, root, visit.borders[0]);
        if (visit.borders[1] != visit.basin) root = join(clusters, extents, root, visit.borders[1]);
        for (u32 link = visit.has_more ? starts[node] : 0; visit.has_more && link < starts[node + 1]; link++) {
            if (seen_from(own, keys[first + neighbours[link]]) < (own & MAGNITUDE)) continue;
            root = join(clusters, extents, root, basins[first + neighbours[link]]);
        }
        // Were it to grow no more, this would be its whole integral. Growth only adds to that.
        const double whole = clusters[root].peak + extents[clusters[root].size] * level;
        best = whole > best ? whole : best;
    }
    largest[(i64)blockIdx.y * count + blockIdx.x] = best;
}
