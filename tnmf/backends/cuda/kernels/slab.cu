// BK values of the inner index k for WIDTH lines (rows of A, or columns of B), in shared memory.

constexpr int BK = 16;

// With BY_LINE a line's values lie together, and otherwise those of one k. Either way they are
// shuffled so that threads which read at the same time find them in different banks.
template <int WIDTH, bool BY_LINE> struct Slab {
    Four fours[BK * (WIDTH + (BY_LINE ? 0 : 4)) / 4];

    static INLINE unsigned place(unsigned line, unsigned k) {
        return BY_LINE ? (line * BK + k) ^ (line & 28) : (k / 4 + k % 4 * 4) * (WIDTH + 4) + line;
    }

    // Some lines and values of k on from a thread's `own` place. They must have no bit in common
    // with its own, and as constants they cost no register.
    INLINE T* at(unsigned own, unsigned line, unsigned k) {
        unsigned step = place(line, k), shuffled = BY_LINE ? step % 32 : 0;
        return fours->v + (own ^ shuffled) + (step - shuffled);
    }

    // Four values of k for each of four lines.
    INLINE void read(Four (&lines)[4], unsigned own, unsigned line, unsigned k) {
        UNROLL for (int u = 0; u < 4; u++) {
            Four four = *reinterpret_cast<Four*>(at(own, line + u * BY_LINE, k + u * !BY_LINE));
            UNROLL for (int v = 0; v < 4; v++)
                (BY_LINE ? lines[u].v[v] : lines[v].v[u]) = four.v[v];
        }
    }
};

template <int OUTER, int INNER>
struct Operand { Index origin; Walk<OUTER> outer; Walk<INNER> inner; };

// Fetches the slabs of one operand, RUN entries at a time. NEAR neighbouring threads follow its
// contiguous index, and all the threads together cover LINES lines and DEPTH values of k.
template <int WIDTH, bool ALONG_K, int RUN> struct Loader {
    static constexpr int NEAR = ALONG_K ? BK / RUN : WIDTH / RUN < 32 ? WIDTH / RUN : 32;
    static constexpr int LINES = ALONG_K ? THREADS / NEAR : NEAR * RUN;
    static constexpr int DEPTH = ALONG_K ? BK : THREADS / NEAR, COUNT = (WIDTH + LINES - 1) / LINES;
    const T* lines[COUNT];
    unsigned line, k;

    template <typename O> INLINE Loader(const T* X, const O& operand, Index first, Index length) {
        unsigned near = threadIdx.x % NEAR * RUN, far = threadIdx.x / NEAR;
        line = ALONG_K ? far : near;
        k = ALONG_K ? near : far;
        // Past the end, the last line serves again: what follows from it is never stored.
        Index last = length - (ALONG_K ? 1 : RUN);
        UNROLL for (int i = 0; i < COUNT; i++)
            lines[i] = X + operand.origin + operand.outer(min(first + Index(line + i * LINES), last));
    }

    template <typename S, typename O>
    INLINE void fetch(S& slab, const O& operand, Index first, Index end) {
        if ((LINES > WIDTH && line >= WIDTH) || (DEPTH > BK && k >= BK)) return;
        UNROLL for (int j = 0; j < BK; j += DEPTH) {
            Index at = first + Index(k + j), offset = operand.inner(at);
            UNROLL for (int i = 0; i < COUNT; i++)
                copy_or_zero<RUN>(slab.at(S::place(line, k), i * LINES, j), lines[i] + offset,
                                  at < end);
        }
    }
};
