// SPDX-License-Identifier: MIT
// The kernel of INSERT_KEYS, for kernels.cuh.

template <unsigned Bytes> struct Key {
    unsigned char bytes[Bytes];
};

__device__ static auto start_of(const insertion &in, unsigned i)
{
    return [&in, i](size_t row) {
        for (unsigned waited = 0; waited < in.pause_steps; waited++)
            __nanosleep(10000);
        in.values[row] = {i, 0};
        atomicAdd(in.starts + i, 1U);
    };
}

// Whoever learns a row must see what start() wrote there, or the row that it reports is wrong.
template <class K> __device__ static void use_row(const insertion &in, unsigned i, size_t row)
{
    in.rows[i] = static_cast<int64_t>(row);
    if (row == GPUVEC_REFUSED)
        return;
    in.starters[i] = in.values[row].starter;
    atomicAdd(&in.values[row].uses, 1U);
    if (gpuvec_find(in.sink, static_cast<const K *>(in.keys)[i]) != row)
        in.rows[i] = -2;
}

template <class K> __device__ static void insert_one(const insertion &in, unsigned i, bool finds)
{
    const K &key = static_cast<const K *>(in.keys)[i];
    size_t row = finds ? gpuvec_find(in.sink, key) : GPUVEC_REFUSED;

    if (row == GPUVEC_REFUSED)
        row = gpuvec_insert(in.sink, key, start_of(in, i));
    use_row<K>(in, i, row);
}

// The threads past the end offer the first key without having it, and must not get its row.
template <class K> __device__ static void insert_by_blocks(const insertion &in)
{
    for (unsigned first = 0; first < in.count; first += grid_size()) {
        bool has_key = first + thread_in_grid() < in.count;
        unsigned i = has_key ? first + thread_in_grid() : 0;
        size_t row = gpuvec_insert_block(in.sink, static_cast<const K *>(in.keys)[i], has_key,
                                         start_of(in, i));

        if (has_key || row != GPUVEC_REFUSED)
            use_row<K>(in, i, row);
    }
}

// Several sites in divergent branches, the last of them at the kernel's end.
template <class K> __global__ static void insert_keys(offer o)
{
    const insertion &in = o.inserting;

    if (in.by_block)
        return insert_by_blocks<K>(in);
    for (unsigned first = 3 * thread_in_grid(); first < in.count; first += 3 * grid_size()) {
#pragma unroll
        for (unsigned i = first; i < first + 3; i++) {
            if (i < in.count && i * 0x9e3779b1U >> 30 == 0)
                insert_one<K>(in, i, true);
            else if (i < in.count)
                insert_one<K>(in, i, false);
        }
    }
}

static void (*kernel_for_keys(size_t key_size))(offer)
{
    switch (key_size) {
    case 3:
        return insert_keys<Key<3>>;
    case 8:
        return insert_keys<unsigned long long>;
    case 12:
        return insert_keys<int[3]>;
    case 16:
        return insert_keys<uint4>;
    default:
        return insert_keys<Key<64>>;
    }
}
