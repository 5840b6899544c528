// SPDX-License-Identifier: MIT
// A dictionary that lives on: counting keys that come in batches, and removing a few of many.
// The rows of cuCollections need its headers: see local.mk.
#include "keys.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <gpuvec.cuh>
#include <optional>

#if __has_include(<cuco/static_map.cuh>)
#define HAS_CUCO
#include "cuco.cuh"
#endif

constexpr size_t streamed = size_t{1} << 28, batch = streamed / 16;
constexpr size_t stored = size_t{1} << 24, removed = 2000, removals = 31;

// With `draws`, each number is drawn from that many, and otherwise they count up.
__global__ static void make_keys(Key *keys, size_t draws)
{
    keys[position()] = random_key(draws ? scrambled(position() + draws) % draws : position());
}

template <bool ByBlock>
__global__ static void __launch_bounds__(threads)
    count_keys(gpuvec_dict_sink sink, const Key *keys, unsigned *counts)
{
    Key key = __ldcs(keys + position());
    auto start = [=](size_t fresh) { counts[fresh] = 0; };
    size_t row =
        ByBlock ? gpuvec_insert_block(sink, key, true, start) : gpuvec_insert(sink, key, start);

    if (row != GPUVEC_REFUSED)
        atomicAdd(counts + row, 1);
}

template <class T> static T read_one(const T *address)
{
    T value;

    check(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDefault));
    return value;
}

namespace
{
// Each way of counting must come to the same.
struct Counts {
    size_t distinct;
    unsigned long long checksum;
};

struct Table {
    gpuvec_dict *d = nullptr;
    gpuvec *values;

    explicit Table(size_t value_size) : values(new_array(value_size))
    {
        check(gpuvec_dict_create(&d, gpu, sizeof(Key), nullptr));
    }
    Table(const Table &) = delete;
    Table &operator=(const Table &) = delete;
    ~Table()
    {
        check(gpuvec_dict_destroy(d, nullptr));
        check(gpuvec_destroy(values, nullptr));
    }

    size_t held() const
    {
        return gpuvec_dict_bytes_held(d) + gpuvec_bytes_held(values);
    }
};
} // namespace

// Like the peer, it makes room for each batch beforehand.
template <bool ByBlock> static Result time_counting(const Key *keys, Counts &found)
{
    std::optional<Table> table;
    size_t held = 0;
    auto work = [&] {
        Table &t = table.emplace(sizeof(unsigned));
        auto *counts = static_cast<unsigned *>(gpuvec_data(t.values));
        gpuvec_dict_sink sink;

        check(gpuvec_dict_push_begin(t.d, &t.values, 1, &sink, nullptr));
        for (size_t done = 0; done < streamed; done += batch) {
            check(gpuvec_dict_reserve(t.d, gpuvec_size(t.values) + batch, nullptr));
            count_keys<ByBlock><<<batch / threads, threads>>>(sink, keys + done, counts);
            check(gpuvec_dict_push_sync(t.d, nullptr, nullptr));
        }
        check(gpuvec_dict_push_end(t.d, nullptr, nullptr));
    };
    auto retire = [&] {
        found.distinct = gpuvec_size(table->values);
        found.checksum = checksum(gpuvec_data(table->values), found.distinct * sizeof(unsigned));
        held = table->held();
        table.reset();
    };
    Result time = time_alone({work, settle, retire}, 3);

    return {time, held};
}

// It needs all the keys at once, and has its memory beforehand.
static Result time_sorting(const Key *keys, Counts &found)
{
    Buffer<Key> sorted(streamed);
    Buffer<unsigned> counts(streamed), runs(1);
    size_t bytes = 0;

    check(cub::DeviceRadixSort::SortKeys(nullptr, bytes, keys, +sorted, streamed));
    Buffer<> scratch(bytes);
    auto work = [&] {
        // The sort's second copy of the keys makes room for the distinct ones.
        size_t offset = streamed * sizeof(Key), rest = bytes - offset;

        check(cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, +sorted, streamed));
        check(cub::DeviceRunLengthEncode::Encode(scratch + offset, rest, +sorted,
                                                 reinterpret_cast<Key *>(+scratch), +counts, +runs,
                                                 static_cast<int>(streamed)));
    };
    Result time = time_alone({work}, 3);

    found.distinct = read_one(+runs);
    found.checksum = checksum(counts, found.distinct * sizeof(unsigned));
    return {time, bytes + streamed * (sizeof(Key) + sizeof(unsigned))};
}

#ifdef HAS_CUCO
template <class Map>
__global__ static void __launch_bounds__(threads) count_in_map(Map map, const Key *keys, Key *size)
{
    auto [slot, is_new] = map.insert_and_find(cuco::pair{__ldcs(keys + position()), 1ULL});
    Key added = __syncthreads_count(is_new);

    if (!is_new)
        atomicAdd(&slot->second, 1);
    if (threadIdx.x == 0)
        atomicAdd(size, added);
}

// It doubles before a batch could take it past that load. Its memory is that of the last two
// tables.
static Result time_rehashing(const Key *keys, double load, size_t &distinct)
{
    WarmPool pool;
    Buffer<Key> size(1);
    std::optional<PeerMap> map;
    auto work = [&] {
        size_t slots = 2 * batch;

        map.emplace(slots, no_key, no_value);
        check(cudaMemsetAsync(size, 0, sizeof(Key)));
        distinct = 0;
        for (size_t done = 0; done < streamed; done += batch) {
            if (static_cast<double>(distinct + batch) > load * static_cast<double>(slots))
                map->rehash_async(slots *= 2);
            count_in_map<<<batch / threads, threads>>>(map->ref(cuco::insert_and_find), keys + done,
                                                       +size);
            distinct = read_one(+size);
        }
    };
    Result time = time_alone({work, [&] { map.reset(); }}, 3);

    return {time, bytes_of(*map) / 2 * 3};
}

static Result time_erasing(const Key *keys, size_t &wrong)
{
    WarmPool pool;
    PeerMap map(2 * stored, no_key, no_value, cuco::erased_key<Key>{~1ULL});
    const Key *next = keys;
    auto erase = [&] {
        map.erase_async(next, next + removed);
        next += removed;
    };

    map.insert(with_positions(keys), with_positions(keys) + stored);
    Result time = time_alone({erase}, removals);

    wrong += map.size() != stored - static_cast<size_t>(next - keys);
    return {time, bytes_of(map)};
}
#endif

static void bench_counting()
{
    const char *work = "count 2^28 keys, by blocks";
    Buffer<Key> keys(streamed);
    Counts sorted{}, found[2]{};
    size_t wrong = 0;

    make_keys<<<streamed / threads, threads>>>(keys, streamed);
    Result by_threads = time_counting<false>(keys, found[0]);
    Result by_blocks = time_counting<true>(keys, found[1]), sorting = time_sorting(keys, sorted);

    for (Counts counts : found)
        wrong += counts.distinct != sorted.distinct || counts.checksum != sorted.checksum;
    report(work, by_blocks, "CUB's sort, all at once", sorting, {}, wrong);
    report(work, by_blocks, "gpuvec_insert", by_threads, {}, wrong);
#ifdef HAS_CUCO
    for (auto [load, name] :
         {std::pair{0.5, "cuco, rehash at 0.5"}, {0.7, "cuco, rehash at 0.7"}}) {
        size_t distinct = 0;
        Result rehashing = time_rehashing(keys, load, distinct);

        report(work, by_blocks, name, rehashing, {Target::speed_at_least, 0.8},
               distinct != sorted.distinct);
    }
#endif
}

// The column is a copy of the keys. Each round removes other keys, none of them from the end.
static Result time_removing(const Key *keys, bool in_graph, size_t &wrong)
{
    cudaStream_t stream = cudaStreamPerThread;
    Table t(sizeof(Key));
    Buffer<Key> given(removed);
    gpuvec_dict_sink sink;
    size_t done = 0;
    Way way{[&] { check(gpuvec_dict_remove(t.d, given, removed, &t.values, 1, stream)); },
            [&] {
                check(cudaMemcpy(given, keys + done, removed * sizeof(Key), cudaMemcpyDefault));
                done += removed;
            }};
    cudaGraphExec_t graph = nullptr;

    check(gpuvec_dict_insert(t.d, keys, stored, nullptr, stream));
    check(gpuvec_append(t.values, keys, stored, stream));
    if (in_graph) {
        check(gpuvec_dict_push_begin(t.d, &t.values, 1, &sink, stream));
        graph = captured(
            stream, [&] { check(gpuvec_dict_remove(t.d, given, removed, nullptr, 0, stream)); });
        way.work = [&] { check(cudaGraphLaunch(graph, stream)); };
    }
    Result time = time_alone(way, removals);

    time.held = t.held();
    if (in_graph) {
        check(gpuvec_dict_push_end(t.d, nullptr, stream));
        check(cudaGraphExecDestroy(graph));
    }
    wrong += gpuvec_size(t.values) != stored - done;
    wrong += differences(gpuvec_data(t.values), gpuvec_data(gpuvec_dict_keys(t.d)),
                         (stored - done) * sizeof(Key));
    wrong += checksum(gpuvec_data(t.values), (stored - done) * sizeof(Key)) !=
             checksum(keys + done, (stored - done) * sizeof(Key));
    return time;
}

static void bench_removing()
{
    Buffer<Key> keys(stored);
    size_t wrong = 0;

    make_keys<<<stored / threads, threads>>>(keys, 0);
    check(cudaDeviceSynchronize());
    Result at_rest = time_removing(keys, false, wrong), in_graph = time_removing(keys, true, wrong);
#ifdef HAS_CUCO
    Result erasing = time_erasing(keys, wrong);

    report("remove 2,000 of 2^24", at_rest, "cuco's erase", erasing, {}, wrong);
    report("remove those in a graph", in_graph, "cuco's erase", erasing, {}, wrong);
#else
    report("remove 2,000 of 2^24 in a graph", in_graph, "at rest", at_rest, {}, wrong);
#endif
    report_share("milliseconds to remove those", at_rest.median * 1e3, false, 0.25, wrong);
}

static const Group counting_group("dict-count", bench_counting);
static const Group removing_group("dict-remove", bench_removing);
