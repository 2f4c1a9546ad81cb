// out[part, m, n] = Σ_k A[m, k] · B[k, n] over one part of k, where each index may stand for
// several axes with any strides. So a convolution needs no unfolded copy of its operand.
//
// A block computes BM x BN entries and a thread TM x TN of them. While it works on one slab, the
// next STAGES − 1 are on their way. Each entry of the product then becomes x[0] of a formula as in
// elementwise.cu, which may simply store it.

#include "slab.cu"

struct Sizes {
    Index M, N, K, depth, size;
    Divisor across, down;
    Operand<A_OUTER, A_INNER> A;
    Operand<B_OUTER, B_INNER> B;
    Index row;
    Walk<OUT_COLUMNS> columns;
};

struct Slabs { Slab<BM, TENSOR && A_ALONG_K> A; Slab<BN, TENSOR && B_ALONG_K> B; };

// A block's threads form ROWS x COLUMNS, and a warp's DOWN x ACROSS. A thread has every ROWS-th
// four of rows from its `row` on, and every ACROSS-th four of columns from its `column` on.
constexpr int ROWS = BM / TM, COLUMNS = BN / TN, DOWN = ROWS < 8 ? ROWS : 8, ACROSS = 32 / DOWN;

struct Place {
    unsigned row, column;

    INLINE Place() {
        unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / ACROSS;
        row = warp / (COLUMNS / ACROSS) * DOWN + (TENSOR ? g / 2 + g % 2 * 4 : g);
        column = warp % (COLUMNS / ACROSS) * ACROSS * (TN / 4) + threadIdx.x % ACROSS;
    }
};

#if TENSOR
typedef double Sum;

#if __CUDA_ARCH__ >= 900
// On a tensor core, the warp adds a product of 16 x 4 and 4 x 8 entries. Its thread 4g + t gives
// the t-th value of the rows g and g + 8 and of the column g, and has these rows' sums in the
// columns 2t and 2t + 1.
INLINE void mma(double& upper0, double& upper1, double& lower0, double& lower1,
                double upper, double lower, double column) {
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(upper0), "+d"(upper1), "+d"(lower0), "+d"(lower1)
        : "d"(upper), "d"(lower), "d"(column));
}
#endif

INLINE void multiply(Sum (&sums)[TM][TN], Slabs& of, Place own) {
    unsigned t = threadIdx.x % 4, given = own.column - t + own.row % 8;
    Four a[TM / 4][4], b[TN / 8][4];
    UNROLL for (int i = 0; i < TM / 4; i++)
        of.A.read(a[i], of.A.place(4 * own.row, 4 * t), 4 * i * ROWS, 0);
    UNROLL for (int j = 0; j < TN / 8; j++)
        of.B.read(b[j], of.B.place(4 * given, 4 * t), 32 * j, 0);
    UNROLL for (int l = 0; l < 4; l++)
    UNROLL for (int i = 0; i < TM; i += 2)
    UNROLL for (int j = 0; j < TN / 2; j++) {
        int c = j / 4 * 8 + j % 4;
        mma(sums[i][c], sums[i][c + 4], sums[i + 1][c], sums[i + 1][c + 4],
            a[i / 4][i % 4].v[l], a[i / 4][i % 4 + 1].v[l], b[j / 4][j % 4].v[l]);
    }
}
#else
typedef T Sum;

INLINE void multiply(Sum (&sums)[TM][TN], Slabs& of, Place own) {
    UNROLL for (int k = 0; k < BK; k += 4) {
        Four a[TM / 4][4], b[TN / 4][4];
        UNROLL for (int i = 0; i < TM / 4; i++)
            of.A.read(a[i], of.A.place(4 * own.row, 0), 4 * i * ROWS, k);
        UNROLL for (int j = 0; j < TN / 4; j++)
            of.B.read(b[j], of.B.place(4 * own.column, 0), 4 * j * ACROSS, k);
        UNROLL for (int l = 0; l < 4; l++)
        UNROLL for (int i = 0; i < TM; i++)
        UNROLL for (int j = 0; j < TN; j++)
            sums[i][j] += a[i / 4][i % 4].v[l] * b[j / 4][j % 4].v[l];
    }
}
#endif

KERNEL(PARAMETERS double* totals, const T* A, const T* B, Sizes n) {
    __shared__ union { Slabs stages[STAGES]; Four rows[4 * ROWS][BN / 4 + 1]; } shared;

    Index part = blockIdx.x;
    Index n0 = n.across.split(part) * BN, m0 = n.down.split(part) * BM;
    Index first = part * n.depth, end = min(first + n.depth, n.K);
    Loader<BM, A_ALONG_K, A_RUN> from_A(A, n.A, m0, n.M);
    Loader<BN, B_ALONG_K, B_RUN> from_B(B, n.B, n0, n.N);
    Place own;

    auto fetch = [&](int stage, Index k) {
        if (k < end) {
            from_A.fetch(shared.stages[stage].A, n.A, k, end);
            from_B.fetch(shared.stages[stage].B, n.B, k, end);
        }
        end_batch();
    };
    ROLLED for (int stage = 0; stage < STAGES - 1; stage++) fetch(stage, first + stage * BK);

    // The formula's other operands travel to the cache meanwhile.
    UNROLL for (unsigned e = threadIdx.x * 16; INPUTS > 1 && e < BM * BN; e += THREADS * 16) {
        Index i = min(m0 + Index(e / BN), n.M - 1) * n.row;
        i += n.columns(min(n0 + Index(e % BN), n.N - 1));
        PREFETCH
    }

    Sum sums[TM][TN] = {};
    int stage = 0, spare = STAGES - 1;
    ROLLED for (Index k = first; k < end; k += BK) {
        await_copies<STAGES - 2>();
        fetch(spare, k + (STAGES - 1) * BK);
        multiply(sums, shared.stages[stage], own);
        spare = stage;
        stage = stage + 1 == STAGES ? 0 : stage + 1;
    }

    // Through shared memory, so that neighbouring threads take neighbouring entries.
    constexpr int STEP = THREADS / BN, ITEMS = 64 / sizeof(T);
    int column = threadIdx.x % BN;
    Index top = part * n.size + n.columns(n0 + column);
    double total = 0;
    UNROLL for (int r = 0; r < TM; r += 4, m0 += 4 * ROWS) {
        __syncthreads();
        UNROLL for (int i = 0; i < 4; i++)
        UNROLL for (int j = 0; j < TN / 4; j++) {
            const Sum* s = sums[r + i] + 4 * j;
            Four four = {{T(s[0]), T(s[1]), T(s[2]), T(s[3])}};
            shared.rows[4 * own.row + i][own.column + j * ACROSS] = four;
        }
        __syncthreads();
        int row = threadIdx.x / BN, rows = n0 + column < n.N ? min(n.M - m0, Index(4 * ROWS)) : 0;
        // Many loads go out before the first is needed. The last rows are taken one by one.
        UNROLL for (int last = 0; last < 2; last++) {
            int count = last ? 1 : ITEMS;
            ROLLED for (; row + (count - 1) * STEP < rows; row += count * STEP) {
                T values[ITEMS][INPUTS];
                UNROLL for (int loaded = 0; loaded < 2; loaded++)
                UNROLL for (int u = 0; u < ITEMS; u++) {
                    if (u >= count) continue;
                    Index i = top + (m0 + row) * n.row + u * (STEP * n.row);
                    T* x = values[u];
                    x[0] = shared.rows[row + u * STEP][column / 4].v[column % 4];
                    if (loaded) { APPLY } else { LOAD }
                }
            }
        }
    }
    if (SUMS) {
        total = block_sum<1>(total);
        if (threadIdx.x == 0) totals[blockIdx.x] = total;
    }
}
