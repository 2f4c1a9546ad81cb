// out[part, o, j] = scale · Σ X[o, i, j, l] · Y[o, i, j, l] over one part of the terms (i, l), in
// the type SUM. Y counts if PAIRED. A block takes COLUMNS pairs (o, j).

struct Sizes { Index terms, count, parts; Divisor blocks, planes, inner; };

KERNEL(T* out, const T* X, const T* Y, T scale, Sizes n) {
    constexpr int STEP = THREADS / COLUMNS;
    Index part = blockIdx.x, own = n.blocks.split(part) * COLUMNS + threadIdx.x % COLUMNS;
    Index o = own, j = n.planes.split(o);
    SUM sum = 0;
    if (own < n.count) {
        _Pragma("unroll 8")
        for (Index e = part * STEP + threadIdx.x / COLUMNS; e < n.terms; e += n.parts * STEP) {
            Index i = e, l = n.inner.split(i);
            Index at = o * n.terms * n.planes.value + (i * n.planes.value + j) * n.inner.value + l;
            sum += PAIRED ? X[at] * Y[at] : X[at];
        }
    }
    sum = block_sum<COLUMNS>(sum);
    if (threadIdx.x < COLUMNS && own < n.count) out[part * n.count + own] = sum * scale;
}
