// Enough of CUDA to run a kernel on the CPU: a fiber per thread, one block at a time, switching at
// barriers and shuffles. Launches arrive on standard input (see compiler.py), and every buffer is
// allocated at its exact size, so that ASan sees overruns and TSan sees missing barriers.

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define TSAN(call) call
#else
#define TSAN(call)
#endif
#define UNWATCHED __attribute__((no_sanitize("thread"), noipa))

#define __global__
#define __device__
#define __shared__ static

struct Dim { unsigned x, y; };
static Dim threadIdx, blockIdx, blockDim, gridDim;
static void* dynamic_shared;

namespace emulator {

constexpr unsigned MAX_THREADS = 1024, STACK = 1 << 16;

struct Barrier { unsigned arrived, round; char order[2]; };
struct Fiber { ucontext_t context; char* stack; void* watched; Barrier* waiting; unsigned round; bool done; };

static Fiber fibers[MAX_THREADS], scheduler;
static Barrier block, end_of_block, warps[MAX_THREADS / 32];
static unsigned long long lanes[2][MAX_THREADS];
static std::function<void()> kernel;
static char launch_order[2];

UNWATCHED static void jump(Fiber& from, Fiber& to) {
    TSAN(__tsan_switch_to_fiber(to.watched, __tsan_switch_to_fiber_no_sync));
    swapcontext(&from.context, &to.context);
}

// Only a real barrier orders memory; a shuffle does not.
UNWATCHED static void wait(Barrier& barrier, unsigned threads, bool orders_memory) {
    Fiber& self = fibers[threadIdx.x];
    self.waiting = &barrier, self.round = barrier.round;
    if (orders_memory) { TSAN(__tsan_release(&barrier.order[self.round % 2])); }
    if (++barrier.arrived == threads) barrier.arrived = 0, barrier.round++;
    jump(self, scheduler);
    if (orders_memory) { TSAN(__tsan_acquire(&barrier.order[self.round % 2])); }
}

UNWATCHED static unsigned long long shuffle(unsigned long long bits, unsigned lane) {
    Barrier& warp = warps[threadIdx.x / 32];
    unsigned long long* offered = lanes[warp.round % 2];
    offered[threadIdx.x] = bits;
    wait(warp, 32, false);
    return offered[threadIdx.x / 32 * 32 + lane];
}

UNWATCHED static unsigned ballot(bool vote) {
    Barrier& warp = warps[threadIdx.x / 32];
    unsigned long long* votes = lanes[warp.round % 2] + threadIdx.x / 32 * 32;
    votes[threadIdx.x % 32] = vote;
    wait(warp, 32, false);
    unsigned bits = 0;
    for (unsigned lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
    return bits;
}

UNWATCHED static void run_thread() {
    TSAN(__tsan_acquire(&launch_order[0]));
    for (unsigned index = 0; index < gridDim.x * gridDim.y; index++) {
        blockIdx.x = index % gridDim.x, blockIdx.y = index / gridDim.x;
        kernel();
        wait(end_of_block, blockDim.x, true);
    }
    TSAN(__tsan_release(&launch_order[1]));
    fibers[threadIdx.x].done = true;
    jump(fibers[threadIdx.x], scheduler);
}

UNWATCHED static void run_grid() {
    TSAN(scheduler.watched = __tsan_get_current_fiber());
    for (unsigned thread = 0; thread < blockDim.x; thread++) {
        Fiber& fiber = fibers[thread];
        if (!fiber.stack) {
            fiber.stack = (char*)malloc(STACK);
            TSAN(fiber.watched = __tsan_create_fiber(0));
        }
        getcontext(&fiber.context);
        fiber.context.uc_stack.ss_sp = fiber.stack, fiber.context.uc_stack.ss_size = STACK;
        makecontext(&fiber.context, run_thread, 0);
        fiber.waiting = nullptr, fiber.done = false;
    }
    TSAN(__tsan_release(&launch_order[0]));
    for (unsigned finished = 0; finished < blockDim.x;) {
        bool progressed = false;
        for (unsigned thread = 0; thread < blockDim.x; thread++) {
            Fiber& fiber = fibers[thread];
            if (fiber.done || (fiber.waiting && fiber.waiting->round == fiber.round)) continue;
            threadIdx.x = thread, progressed = true;
            jump(scheduler, fiber);
            finished += fiber.done;
        }
        if (!progressed) fputs("deadlock: not all threads reach a barrier or shuffle\n", stderr), abort();
    }
    TSAN(__tsan_acquire(&launch_order[1]));
}

template <class... Parameters, size_t... index>
void call(void (*function)(Parameters...), void** arguments, std::index_sequence<index...>) {
    function(*(Parameters*)&arguments[index]...);
}

template <class... Parameters>
std::function<void(void**)> entry(void (*function)(Parameters...)) {
    return [=](void** arguments) { call(function, arguments, std::index_sequence_for<Parameters...>()); };
}

static size_t read_number() {
    size_t number;
    if (fread(&number, 8, 1, stdin) != 1) _Exit(0);
    return number;
}

// A launch is: kernel, grid x and y, threads, shared bytes, arguments. An argument is its size in
// bytes and then its contents, or for a scalar 0 and then its value. Buffers are sent back.
static void serve(std::vector<std::function<void(void**)>> entries) {
    for (;;) {
        auto& chosen = entries[read_number()];
        gridDim.x = read_number(), gridDim.y = read_number(), blockDim.x = read_number();
        const size_t shared = read_number();
        dynamic_shared = memset(malloc(shared), 0x7f, shared);
        std::vector<size_t> sizes(read_number());
        std::vector<void*> arguments;
        for (size_t& size : sizes) {
            size = read_number();
            arguments.push_back(size ? malloc(size) : (void*)read_number());
            if (size && fread(arguments.back(), size, 1, stdin) != 1) abort();
        }
        kernel = [&] { chosen(arguments.data()); };
        run_grid();
        for (size_t i = 0; i < sizes.size(); i++)
            if (sizes[i]) fwrite(arguments[i], sizes[i], 1, stdout), free(arguments[i]);
        fflush(stdout);
        free(dynamic_shared);
    }
}

template <class T> T from_lane(T value, unsigned lane) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = shuffle(bits, lane);
    memcpy(&value, &bits, sizeof value);
    return value;
}

}  // namespace emulator

using std::min;

inline void __syncthreads() { emulator::wait(emulator::block, blockDim.x, true); }
inline unsigned __ballot_sync(unsigned, bool vote) { return emulator::ballot(vote); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
template <class T> T __ldg(const T* at) { return *at; }
template <class T> T atomicAdd(T* at, T value) { return __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }
template <class T, class Change> T atomically(T* at, Change change) {
    T before, after;
    __atomic_load(at, &before, __ATOMIC_RELAXED);
    do after = change(before);
    while (!__atomic_compare_exchange(at, &before, &after, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return before;
}
inline double atomicAdd(double* at, double value) { return atomically(at, [=](double own) { return own + value; }); }
inline int atomicMin(int* at, int value) { return atomically(at, [=](int own) { return min(own, value); }); }
template <class T> T atomicOr(T* at, T value) { return __atomic_fetch_or(at, value, __ATOMIC_RELAXED); }

template <class T> T __shfl_xor_sync(unsigned, T value, unsigned mask) {
    return emulator::from_lane(value, (threadIdx.x % 32) ^ mask);
}
template <class T> T __shfl_up_sync(unsigned, T value, unsigned step) {
    const unsigned lane = threadIdx.x % 32;
    return emulator::from_lane(value, lane >= step ? lane - step : lane);
}
