// SPDX-License-Identifier: MIT
// The kernel of INSERT_KEYS, for kernels.cuh.

template <unsigned Bytes> struct Key {
    unsigned char bytes[Bytes];
};

// Whoever learns a row must see what start() wrote there, or the row that it reports is wrong.
template <class K> __device__ static void insert_one(const insertion &in, unsigned i, bool finds)
{
    const K &key = static_cast<const K *>(in.keys)[i];
    auto start = [&](size_t row) {
        for (unsigned waited = 0; waited < in.pause_steps; waited++)
            __nanosleep(10000);
        in.values[row] = {i, 0};
        atomicAdd(in.starts + i, 1U);
    };
    size_t row = finds ? gpuvec_find(in.sink, key) : GPUVEC_REFUSED;

    if (row == GPUVEC_REFUSED)
        row = gpuvec_insert(in.sink, key, start);
    in.rows[i] = static_cast<int64_t>(row);
    if (row == GPUVEC_REFUSED)
        return;
    in.starters[i] = in.values[row].starter;
    atomicAdd(&in.values[row].uses, 1U);
    if (gpuvec_find(in.sink, key) != row)
        in.rows[i] = -2;
}

// Several sites in divergent branches, the last of them at the kernel's end.
template <class K> __global__ static void insert_keys(offer o)
{
    const insertion &in = o.inserting;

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
