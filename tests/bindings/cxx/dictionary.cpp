// SPDX-License-Identifier: MIT
// gpuvecxx::dictionary. Built by nvcc, it also finds keys in a kernel.
#include "expect.hpp"

#include <numeric>
#include <optional>

static void gives_rows_and_can_be_moved(const gv::device &device)
{
    const short keys[] = {5, -1, 5, 9}, more = 1;
    const bool kept[] = {false, true, true};
    gv::dictionary<short> first(device, gv::options().max_size(3));
    std::vector<int64_t> rows(4);

    first.insert(keys, 4, rows.data());
    EXPECT(rows == std::vector<int64_t>{0, 1, 0, 2});
    gv::dictionary<short> d(std::move(first));
    // NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
    EXPECT(first.to_host().empty());
    EXPECT(thrown_by([&] { first.remove(keys, 1); }) == GPUVEC_ERR_INVALID);
    // NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
    EXPECT(thrown_by([&] { d.insert(&more, 1); }) == GPUVEC_ERR_FULL);
    d.keep_if(kept);
    d.find(keys, 4, rows.data());
    EXPECT(rows == std::vector<int64_t>{-1, 0, -1, 1} && d.to_host() == std::vector<short>{-1, 9});
}

static void removes_keys_with_their_values(const gv::device &device)
{
    const int keys[] = {1, 2, 3, 4};
    gv::dictionary<int> d(device);
    gv::vector<float> halves = {0.5F, 1, 1.5F, 2};
    gv::vector<char> letters(device, GPUVEC_STREAM_PER_THREAD), none(device);
    size_t empty = d.bytes_held();

    d.reserve(1000000);
    EXPECT(d.bytes_held() > 40000000);
    d.insert(keys, 4);
    letters.append("abcd", 4);
    EXPECT(thrown_by([&] { d.remove(keys, 1, halves, none); }) == GPUVEC_ERR_INVALID);
    d.remove(keys, 2, halves, letters);
    EXPECT(d.to_host() == std::vector<int>{4, 3});
    EXPECT(holds(halves, {2.0F, 1.5F}) && holds(letters, {'d', 'c'}));
    d.remove(d.data(), d.size());
    d.shrink_to_fit();
    EXPECT(d.empty() && d.bytes_held() == empty);
}

static void a_push_keeps_what_it_uses(const gv::device &device)
{
    const int keys[] = {1, 2};
    std::optional<gv::dictionary<int>> d(device);
    gv::vector<int> values = {10, 20};

    d->insert(keys, 2);
    gv::dictionary_push push(*d, values);
    EXPECT(push.sink().data() == values.data());
    d->remove(keys, 1);
    push.sync();
    EXPECT(holds(values, {20}));
    d->clear();
    d.reset();
    push.end();
    EXPECT(values.empty());
}

#ifdef __CUDACC__
__global__ static void find_each(gv::dictionary_view<int> view, int *rows)
{
    int key = static_cast<int>(threadIdx.x);
    size_t row = view.find(key);

    rows[key] = row == GPUVEC_REFUSED ? -1 : view.key_at(row) == key ? static_cast<int>(row) : -2;
}

static void a_view_outlasts_growing_and_shrinking(const gv::device &device)
{
    gv::dictionary<int> d(device);
    gv::dictionary_view<int> view = d.view();
    gv::vector<int> rows(4);
    std::vector<int> keys(1000000);

    std::iota(keys.begin(), keys.end(), 1);
    d.insert(keys.data(), keys.size());
    find_each<<<1, 4>>>(view, rows.data());
    EXPECT(holds(rows, {-1, 0, 1, 2}));
    d.remove(d.data() + 3, d.size() - 3);
    d.remove(keys.data(), 1);
    d.shrink_to_fit();
    find_each<<<1, 4>>>(view, rows.data());
    EXPECT(holds(rows, {-1, -1, 1, 0}));
}
#endif

int main()
try {
    gv::device device;

    gives_rows_and_can_be_moved(device);
    removes_keys_with_their_values(device);
    if (device.index() != GPUVEC_DEVICE_CPU)
        a_push_keeps_what_it_uses(device);
#ifdef __CUDACC__
    a_view_outlasts_growing_and_shrinking(device);
#endif
    std::puts("dictionary: right");
} catch (const gv::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
