// Precedes every kernel, after the definitions of T (the real type) and Index (32 or 64 bits).
// Upper-case names come from the launching code. They describe the model, and the data's sizes are
// arguments, so that data of another size seldom needs another kernel.

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS) NAME
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

struct __align__(16) Four { T v[4]; };

// A divisor with its reciprocal, because the hardware has no integer division.
struct Divisor {
    Index value, magic, shift;

    INLINE Index quotient(Index i) const {
        return sizeof(Index) == 4 ? Index(__umulhi(2u * i, magic) >> shift) : i / value;
    }

    // Returns the remainder, and leaves the quotient in i.
    INLINE Index split(Index& i) const {
        Index whole = i;
        i = quotient(i);
        return whole - i * value;
    }
};

// Nested loops, outermost first: where in an array their i-th pass falls.
template <int DEPTH> struct Walk {
    struct { Divisor length; Index stride; } loops[DEPTH];

    INLINE Index operator()(Index i) const {
        Index offset = 0;
        UNROLL for (int r = DEPTH - 1; r > 0; r--)
            offset += loops[r].length.split(i) * loops[r].stride;
        return offset + i * loops[0].stride;
    }
};

// The operator's branches would keep a thread from working on several entries at once. After a Newton
// step the quotient is as exact, but a divisor above 2¹²⁶ counts as infinite.
INLINE float divide(float a, float b) {
    float inverse = __fdividef(1, b), rough = a * inverse;
    float exact = fmaf(fmaf(-b, rough, a), inverse, rough);
    return exact == exact ? exact : rough;
}
INLINE double divide(double a, double b) { return a / b; }

INLINE void prefetch(const T* entry) { asm volatile("prefetch.global.L2 [%0];" :: "l"(entry)); }

// The sum over all threads that agree modulo WIDTH, in a fixed order. The first WIDTH get it.
template <int WIDTH, typename S> INLINE S block_sum(S value) {
    __shared__ S sums[THREADS];
    UNROLL for (int half = THREADS / 2; half >= WIDTH; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) sums[threadIdx.x] = value;
        __syncthreads();
        if (threadIdx.x < half) value += sums[threadIdx.x + half];
    }
    return value;
}

// Copies N entries (one, or 16 aligned bytes) to shared memory, or zeros if they are not `present`.
// Where the hardware can, that goes on in the background until `await_copies` leaves only PENDING
// batches unfinished.
#if __CUDA_ARCH__ >= 800
template <int N = 1> INLINE void copy_or_zero(T* to, const T* from, bool present) {
    unsigned place = __cvta_generic_to_shared(to), bytes = present ? N * sizeof(T) : 0;
    if (N == 1)
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;"
                     :: "r"(place), "l"(from), "n"(sizeof(T)), "r"(bytes));
    else
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                     :: "r"(place), "l"(from), "r"(bytes));
}
INLINE void end_batch() { asm volatile("cp.async.commit_group;"); }
template <int PENDING> INLINE void await_copies() {
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
    __syncthreads();
}
#else
template <int N = 1> INLINE void copy_or_zero(T* to, const T* from, bool present) {
    struct __align__(N * sizeof(T)) Run { T v[N]; };
    *reinterpret_cast<Run*>(to) = present ? *reinterpret_cast<const Run*>(from) : Run{};
}
INLINE void end_batch() {}
template <int PENDING> INLINE void await_copies() { __syncthreads(); }
#endif

// N consecutive entries into registers, from a 16-byte boundary. Reads up to a multiple of four.
template <int N> INLINE void read_row(T (&row)[N], const T* from) {
    UNROLL for (int i = 0; i < N; i += 4) {
        Four four = *reinterpret_cast<const Four*>(from + i);
        UNROLL for (int j = 0; j < 4; j++) if (i + j < N) row[i + j] = four.v[j];
    }
}

struct Box { Index z, y, x; };

// Copies a window of Z x Y x X entries at `corner` from each of N planes, of which the first
// `available` exist. All else reads as zero.
template <int N, int Z, int Y, int X, int ROW, int STRIDE>
INLINE void fill(T* window, const T* planes, int available, Box size, Box corner) {
    Index plane = size.z * size.y * size.x;
    for (unsigned e = threadIdx.x; e < Z * Y * X; e += THREADS) {
        Index z = corner.z + Index(e / (X * Y)), y = corner.y + Index(e / X % Y);
        Index x = corner.x + Index(e % X);
        bool inside = z >= 0 && z < size.z && y >= 0 && y < size.y && x >= 0 && x < size.x;
        const T* from = planes + (inside ? (z * size.y + y) * size.x + x : 0);
        T* to = window + e / X * ROW + e % X;
        UNROLL for (int n = 0; n < N; n++)
            copy_or_zero(to + n * STRIDE, from + n * plane, inside && n < available);
    }
}
