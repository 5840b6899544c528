// SPDX-License-Identifier: MIT
// Giving 2^28 keys their rows. The peer's rows need cuCollections: see local.mk.
#include "keys.cuh"

#include <gpuvec.cuh>
#include <optional>

#if __has_include(<cuco/static_map.cuh>)
#define HAS_CUCO
#include "cuco.cuh"

#include <thrust/iterator/discard_iterator.h>
#endif

constexpr size_t count = size_t{1} << 28;
constexpr unsigned blocks = count / threads;

enum class Pattern {
    random,
    counting,
    multiples,
    grid
};

__global__ static void make_keys(Key *keys, size_t distinct, Pattern pattern)
{
    Key n = distinct == count ? position() : scrambled(position() + count) % distinct;
    Key by_pattern[] = {random_key(n), n, n << 32, n % 256 | n / 256 % 256 << 21 | n >> 16 << 42};

    keys[position()] = by_pattern[static_cast<int>(pattern)];
}

__global__ static void __launch_bounds__(threads)
    insert_all(gpuvec_dict_sink sink, const Key *keys, long long *rows)
{
    __stcs(rows + position(),
           static_cast<long long>(gpuvec_insert(sink, __ldcs(keys + position()))));
}

__global__ static void __launch_bounds__(threads)
    insert_by_blocks(gpuvec_dict_sink sink, const Key *keys, long long *rows)
{
    size_t row = gpuvec_insert_block(sink, __ldcs(keys + position()), true);

    __stcs(rows + position(), static_cast<long long>(row));
}

__global__ static void compare_rows(const Key *keys, const int64_t *rows, const Key *by_row,
                                    size_t size, unsigned long long *wrong)
{
    size_t row = rows[position()];

    if (row >= size || by_row[row] != keys[position()])
        atomicAdd(wrong, 1);
}

namespace
{
struct Scene {
    Buffer<Key> keys{count};
    Buffer<int64_t> rows{count};
    gpuvec_dict *d = nullptr;
    size_t size = 0, held = 0, wrong = 0;

    void create()
    {
        check(gpuvec_dict_create(&d, gpu, sizeof(Key), nullptr));
    }

    void insert()
    {
        create();
        check(gpuvec_dict_insert(d, keys, count, rows, nullptr));
    }

    // The time includes widening the table at the end of the push.
    void insert_in_one_launch()
    {
        gpuvec_dict_sink sink;

        create();
        check(gpuvec_dict_push_begin(d, nullptr, 0, &sink, nullptr));
        insert_all<<<blocks, threads>>>(sink, keys, reinterpret_cast<long long *>(+rows));
        check(gpuvec_dict_push_end(d, nullptr, nullptr));
    }

    // Like the peer that is told the count, it has a table of the right size from the start.
    void insert_into_reserved()
    {
        gpuvec_dict_sink sink;

        create();
        check(gpuvec_dict_reserve(d, size, nullptr));
        check(gpuvec_dict_push_begin(d, nullptr, 0, &sink, nullptr));
        insert_by_blocks<<<blocks, threads>>>(sink, keys, reinterpret_cast<long long *>(+rows));
        check(gpuvec_dict_push_end(d, nullptr, nullptr));
    }

    // Every row must hold its key, and every way must find as many keys.
    void compare()
    {
        const gpuvec *by_row = gpuvec_dict_keys(d);
        Buffer<unsigned long long> counter(1);
        size_t found;

        check(cudaMemset(counter, 0, sizeof found));
        compare_rows<<<blocks, threads>>>(keys, rows, static_cast<Key *>(gpuvec_data(by_row)),
                                          gpuvec_size(by_row), counter);
        check(cudaMemcpy(&found, counter, sizeof found, cudaMemcpyDefault));
        check(cudaMemset(rows, -1, count * sizeof(int64_t)));
        wrong += found + (size && size != gpuvec_size(by_row));
        size = gpuvec_size(by_row);
        held = gpuvec_dict_bytes_held(d);
    }

    Result time_from_empty(void (Scene::*work)())
    {
        auto retire = [&] {
            compare();
            check(gpuvec_dict_destroy(d, nullptr));
        };
        Result time = time_alone({[&] { (this->*work)(); }, settle, retire}, 3);

        return {time, held};
    }

    Result time_finding()
    {
        insert();
        Result time = time_alone({[&] { check(gpuvec_dict_find(d, keys, count, rows, nullptr)); },
                                  nullptr, [&] { compare(); }},
                                 3);
        check(gpuvec_dict_destroy(d, nullptr));
        return {time, held};
    }
};

struct Level {
    unsigned bits;
    double inserting, finding, launching; // the targets
};
} // namespace

#ifdef HAS_CUCO
struct PeerTimes {
    Result inserting, finding;
};

// At half load for `room` keys. It maps each key to a position at which that came.
static PeerTimes time_peer(Scene &s, size_t room)
{
    Key *keys = s.keys, *values = reinterpret_cast<Key *>(+s.rows);
    auto pairs = with_positions(keys);
    WarmPool pool;
    std::optional<PeerMap> map;
    auto insert = [&] {
        map.emplace(2 * room, no_key, no_value)
            .insert_and_find(pairs, pairs + count, values, thrust::make_discard_iterator());
    };
    PeerTimes times{time_alone({insert, [&] { map.reset(); }}, 3),
                    time_alone({[&] { map->find(keys, keys + count, values); }}, 3)};

    times.inserting.held = times.finding.held = bytes_of(*map);
    s.wrong += map->size() != s.size;
    return times;
}
#endif

static void bench_level(Scene &s, Level level)
{
    std::string keys = "2^" + std::to_string(level.bits) + " keys, ";

    s.size = 0;
    make_keys<<<blocks, threads>>>(s.keys, size_t{1} << level.bits, Pattern::random);
    Result inserting = s.time_from_empty(&Scene::insert), finding = s.time_finding();
    Result launching = s.time_from_empty(&Scene::insert_in_one_launch);
    Result reserved = s.time_from_empty(&Scene::insert_into_reserved);
#ifdef HAS_CUCO
    PeerTimes worst = time_peer(s, count), told = time_peer(s, s.size);

    report(keys + "insert", inserting, "cuco, worst case", worst.inserting,
           {Target::speed_at_least, level.inserting}, s.wrong);
    report(keys + "insert", inserting, "cuco, told the count", told.inserting, {}, s.wrong);
    report(keys + "find", finding, "cuco, told the count", told.finding,
           {Target::speed_at_least, level.finding}, s.wrong);
    report(keys + "one launch", launching, "cuco, worst case", worst.inserting,
           {Target::speed_at_least, level.launching}, s.wrong);
    report(keys + "reserved, by blocks", reserved, "cuco, told the count", told.inserting, {},
           s.wrong);
#else
    report(keys + "reserved, by blocks", reserved, "find", finding, {}, s.wrong);
    report(keys + "insert", inserting, "find", finding, {}, s.wrong);
    report(keys + "one launch", launching, "find", finding, {}, s.wrong);
#endif
    if (level.bits != 24)
        return;
    report_share("bytes held for each of those keys",
                 static_cast<double>(inserting.held) / static_cast<double>(s.size), false, 80,
                 s.wrong);
    for (auto [pattern, name] : {std::pair{Pattern::counting, "counting"},
                                 {Pattern::multiples, "multiples of 2^32"},
                                 {Pattern::grid, "a grid"}}) {
        make_keys<<<blocks, threads>>>(s.keys, size_t{1} << level.bits, pattern);
        Result patterned = s.time_from_empty(&Scene::insert);

        report(keys + name, patterned, "random keys", inserting, {Target::time_at_most, 1.5},
               s.wrong);
    }
}

static void bench_dict()
{
    Scene s;

    for (Level level :
         {Level{10, 2.5, 0.8, 2}, {20, 2, 0.8, 2}, {24, 1, 0.8, 0.4}, {28, 0.5, 0.8, 0}})
        bench_level(s, level);
}

static const Group dict_group("dict", bench_dict);
