// SPDX-License-Identifier: MIT
// gpuvec.hpp without nvcc. On the fake driver, a leak or a second release fails the program.
#include "driver.hpp"
#include "program.hpp"

#include <algorithm>
#include <list>
#include <numeric>
#include <optional>
#include <unistd.h>

static_assert(!std::is_move_constructible_v<gv::table<int>>);
static_assert(std::is_nothrow_move_constructible_v<gv::vector<int>>);
static_assert(std::is_nothrow_move_assignable_v<gv::vector<int>>);
static_assert(!std::is_move_constructible_v<gv::push<int>>);
static_assert(std::is_trivially_copyable_v<gv::sink<int, double>>);
static_assert(!std::is_convertible_v<gv::sink<int>, gv::sink<unsigned>>);
static_assert(!std::is_convertible_v<gv::sink<int>, gpuvec_sink>);

static void edits_its_contents(const gv::device &device)
{
    const int numbers[] = {1, 2, 3, 4};
    const bool even[] = {false, true, false, true};
    const unsigned char most[] = {1, 0, 7, 1, 1, 1};
    gv::vector<int> v(device, GPUVEC_STREAM_PER_THREAD);
    const int *address = v.data();

    EXPECT(v.empty() && holds(v, {}));
    v.append(numbers, 4);
    v.push_back(5);
    v.append_if(numbers, even, 4);
    EXPECT(holds(v, {1, 2, 3, 4, 5, 2, 4}));
    v.erase(2, 1);
    v.keep_if(most);
    EXPECT(holds(v, {1, 4, 5, 2, 4}));
    v.resize(6);
    v.write(1, 2, numbers + 1);
    v.fill(3, 2, 9);
    v.reserve(1 << 20);
    EXPECT(v.capacity() >= 1 << 20 && v.bytes_held() >= 4 << 20 && v.bytes_spilled() == 0);
    v.shrink_to_fit();
    EXPECT(v.bytes_held() < 4 << 20);

    v.suspend();
    EXPECT(thrown_by([&] { v.push_back(1); }) == GPUVEC_ERR_INVALID);
    v.resume();
    EXPECT(holds(v, {1, 2, 3, 9, 9, 0}) && v.begin() == address && v.end() == address + 6);
    EXPECT(std::accumulate(v.begin(), v.end(), 0) == 24);
    v.set_size(2);
    v.suspend(GPUVEC_DISCARD);
    v.resume();
    EXPECT(holds(v, {0, 0}));
    v.clear();
    EXPECT(v.empty());
}

static void holds_unusual_items(const gv::device &device)
{
    struct alignas(512) tile {
        int first;
    };
    gv::vector<bool> flags(device);
    gv::vector<tile> tiles(device);

    flags.push_back(true);
    flags.push_back(false);
    EXPECT(holds(flags, {true, false}));
    tiles.push_back({});
    EXPECT(reinterpret_cast<size_t>(tiles.data()) % alignof(tile) == 0);
    EXPECT(thrown_by([&] {
               gv::vector<tile> moving(device, gv::options().storage(GPUVEC_STORAGE_MOVING));
           }) == GPUVEC_ERR_UNSUPPORTED);
}

static void works_as_other_containers_do(const gv::device &device)
{
    const std::list<long> listed = {7, 8};
    gv::vector<int> v = {1, 2, 3}, copy = v;

    EXPECT(v.device_index() == device.index() && copy == v && copy.data() != v.data());
    EXPECT(holds(gv::vector<int>(2), {0, 0}) && holds(gv::vector<int>(2, 5), {5, 5}));
    EXPECT(gv::vector<int>(0).empty() && holds(gv::vector<int>(listed), {7, 8}));
    EXPECT(v.insert(v.begin() + 1, listed.begin(), listed.end()) == v.begin() + 1);
    v.insert(v.end(), 2, 4);
    v.insert(v.begin(), v.begin() + 3, v.begin() + 5);
    v.insert(v.cbegin(), 9);
    EXPECT(holds(v, {9, 2, 3, 1, 7, 8, 2, 3, 4, 4}) && v != copy);
    EXPECT(v.erase(v.begin() + 1, v.begin() + 4) == v.begin() + 1);
    v.erase(v.begin());
    v.erase(0, 0);
    v.pop_back();
    v.resize(6, -1);
    EXPECT(holds(v, {7, 8, 2, 3, 4, -1}));
    copy.append_if(v.begin(), v.end(), [](int n) { return n % 2 == 0; });
    swap(v, copy);
    EXPECT(holds(v, {1, 2, 3, 8, 2, 4}));
    EXPECT((v[1] = 5) == 5 && v.front() == 1 && v.back() == 4 && v.rbegin()[4] == 5);

    const int *address = v.data();
    v = copy;
    EXPECT(v == copy && v.data() == address);
    v.assign(v.begin() + 4, v.end());
    EXPECT(holds(v, {4, -1}));
    copy = std::move(v);
    v = {6};
    v.assign(2, 3);
    EXPECT(holds(v, {3, 3}) && holds(copy, {4, -1}));
    v.clear();
    EXPECT(thrown_by([&] { v.pop_back(); }) == GPUVEC_ERR_INVALID);
}

static void items_are_reached_from_the_host(const gv::device &device)
{
    struct body {
        float mass = 1;
    };
    gv::vector<int> v = {3, 1, 2};
    const gv::vector<int> &same = v;
    gv::vector<body> bodies(device);
    int sum = 0;

    std::sort(v.begin(), v.end());
    EXPECT(holds(v, {1, 2, 3}) && std::find(same.begin(), same.end(), 3) - v.begin() == 2);
    std::reverse(v.begin(), v.end());
    for (auto &&item : v)
        item *= 2;
    for (int item : same)
        sum += item;
    v[0] = same[2];
    EXPECT(v[1]-- == 4);
    EXPECT(++v[2] == 3);
    EXPECT(sum == 12 && &v[1] == v.data() + 1);
    EXPECT(v == std::vector<long>{2, 3, 3} && std::list<int>{2, 3, 4} != v);
    EXPECT(gv::vector<long>(v) == v && holds(gv::vector<double>(same), {2.0, 3.0, 3.0}));

    bodies.resize(2);
    bodies[0] = {5};
    EXPECT(bodies.begin()->mass == 5 && static_cast<body>(bodies.back()).mass == 1);
}

struct standard_kit {
    static std::vector<int> make()
    {
        return {};
    }

    static std::vector<int> look(const std::vector<int> &v, size_t first, size_t count)
    {
        return {v.data() + first, v.data() + first + count};
    }
};

template <class Exception, class Work> static bool is_caught_as(Work work)
try {
    work();
    return false;
} catch (const Exception &caught) {
    return *caught.what() != '\0';
} catch (...) {
    return false;
}

static void a_full_device_is_a_bad_alloc()
{
    auto too_much = [] { gv::vector<char> v(size_t{1} << 50); };
    auto invalid = [] { gv::options().factor(0.5); };

    EXPECT(is_caught_as<std::bad_alloc>(too_much) && is_caught_as<std::exception>(too_much));
    EXPECT(thrown_by(too_much) == GPUVEC_ERR_NO_MEMORY);
    EXPECT(is_caught_as<std::runtime_error>(invalid) && is_caught_as<std::exception>(invalid));
    EXPECT(!is_caught_as<std::bad_alloc>(invalid));
}

static void a_table_owns_its_columns_and_their_push(const gv::device &device)
{
    gv::table<int, char> empty(device), filled(gv::vector<int>{1, 2}, gv::vector<char>{'a', 'b'});

    EXPECT(empty.sync() == 0 && filled.sync() == 2 && holds(filled.column<1>(), {'a', 'b'}));
    EXPECT(filled.column().state() == GPUVEC_STATE_PUSHING && filled.bytes_held() > 0);
    EXPECT(filled.sink().data<1>() == filled.data<1>());
}

static void moves(const gv::device &device)
{
    gv::vector<int> a(device, GPUVEC_STREAM_PER_THREAD), b(device);
    gv::vector<int> &same = b;

    a.push_back(1);
    b.push_back(2);
    b = std::move(a);
    b = std::move(same);
    EXPECT(holds(b, {1}) && b.stream() == GPUVEC_STREAM_PER_THREAD);
    // NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that state is promised
    EXPECT(a.to_host().empty() && !a.data() && a.begin() == a.end() && a.capacity() == 0);
    a.clear();
    a.push_back(3);
    EXPECT(holds(a, {3}) && a.stream() == GPUVEC_STREAM_PER_THREAD);
    // NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

    gv::vector<int> c(std::move(b));
    EXPECT(holds(c, {1}));
    c.destroy_async();
    EXPECT(!c.get());
    device.trim();
}

static void throws_and_stays_whole(const gv::device &device)
{
    gv::vector<short> v(device, gv::options().storage(GPUVEC_STORAGE_MOVING).factor(2).max_size(1));

    v.push_back(7);
    EXPECT(thrown_by([&] { v.push_back(8); }) == GPUVEC_ERR_FULL);
    EXPECT(holds<short>(v, {7}) && gpuvec_storage_kind(v.get()) == GPUVEC_STORAGE_MOVING);
    EXPECT(thrown_by([] { gv::options().factor(0.5); }) == GPUVEC_ERR_INVALID);
    EXPECT(thrown_by([] { gv::device missing(-7); }) == GPUVEC_ERR_INVALID);
}

static void is_shared(const gv::device &device)
{
    gv::vector<int> writer(device, gv::options().shared("socket"));
    auto reader = gv::vector<int>::attach(device, "socket");

    EXPECT(thrown_by([&] { gv::vector<char>::attach(device, "socket"); }) == GPUVEC_ERR_INVALID);
    writer.push_back(5);
    EXPECT(reader.follow(1, 0) && reader.empty());
    writer.publish();
    device.sync();
    EXPECT(reader.follow(1, 60000) && holds(reader, {5}));
    writer = gv::vector<int>(device);
    EXPECT(!reader.follow(2, 60000) && holds(reader, {5}));
}

static void a_push_ends_with_its_scope(const gv::device &device)
{
    gv::vector<int> a(device);
    gv::vector<double> b(device);
    auto change = [&] { b.reserve(1 << 20); };

    {
        gv::push push(a, b);

        push.sync();
        EXPECT(b.state() == GPUVEC_STATE_PUSHING);
        EXPECT(thrown_by(change) == GPUVEC_ERR_INVALID);
    }
    EXPECT(thrown_by(change) == GPUVEC_OK);

    EXPECT(thrown_by([&] {
               gv::push push(a, b);
               gv::check(GPUVEC_ERR_ENDED);
           }) == GPUVEC_ERR_ENDED);
    EXPECT(thrown_by(change) == GPUVEC_OK);

    gv::push early(a, b);
    early.end();
    {
        gv::push later(a);

        early.end();
        EXPECT(a.state() == GPUVEC_STATE_PUSHING);
    }
    EXPECT(a.state() == GPUVEC_STATE_READY);
    b.push_back(1);
    EXPECT(thrown_by([&] { gv::push uneven(a, b); }) == GPUVEC_ERR_INVALID);
}

// A thread of the library may be the one to free it.
static void expect_freed(const void *address)
{
    for (int waited_ms = 0; is_mapped(address); waited_ms++) {
        EXPECT(waited_ms < 20000);
        usleep(1000);
    }
}

static void a_vector_may_go_during_its_push(const gv::device &device)
{
    const own_stream stream;
    std::optional<gv::vector<char>> v(std::in_place, 1);
    gv::vector<char> other(1);
    const void *address = v->data();
    gv::push push(*v, other);
    gpuvec_sink sink;

    v.reset();
    push.sync();
    EXPECT(is_mapped(address));
    push.end();
    EXPECT(!is_mapped(address) && other.state() == GPUVEC_STATE_READY);

    v.emplace(device, stream).resize(1);
    address = v->data();
    gv::check(gpuvec_push_begin(v->get(), &sink, stream));
    v.reset();
    EXPECT(!is_mapped(address));
}

static void a_vector_may_go_during_a_capture(const gv::device &device)
{
    const own_stream blocking(true);
    std::optional<gv::vector<char>> unused(std::in_place, 1);
    gv::vector<char> sum(device, blocking);
    const void *addresses[] = {unused->data(), nullptr};

    sum.resize(1);
    blocking.capture_and_launch([&] {
        gv::vector<char> term(device, blocking);

        term.assign(1, 21);
        addresses[1] = term.data();
        gv::check(
            gpuvec_add(device.get(), GPUVEC_I8, sum.data(), term.data(), term.data(), 1, blocking));
        unused.reset();
    });
    EXPECT(sum[0] == 42);
    expect_freed(addresses[0]);
    expect_freed(addresses[1]);
}

// As Thrust's does. The fake driver stops a program that frees memory under queued work.
static void a_vector_without_a_stream_outlasts_work_on_any()
{
    const own_stream stream;
    gv::vector<int> v(1 << 20);
    const int one = 1;

    gv::check(gpuvec_fill(v.get(), 0, v.size(), &one, stream));
    v.clear();
    v.shrink_to_fit();
    v.resize(1 << 20);
    gv::check(gpuvec_fill(v.get(), 0, v.size(), &one, stream));
}

static void a_new_stream_follows_the_old(const gv::device &device)
{
    const own_stream first, second;
    gv::vector<int> v(device, first);

    v.resize(1 << 22);
    v.fill(0, v.size(), 4);
    v.set_stream(second);
    EXPECT(v.back() == 4);
}

static void a_push_follows_the_work_of_every_column(const gv::device &device)
{
    const own_stream first, second;
    gv::vector<int> keys(device, first), values(device, second);
    int last = 0;

    keys.resize(1 << 22);
    values.resize(1 << 22);
    values.fill(0, values.size(), 4);
    const gv::push push(keys, values);
    gv::check(gpuvec_read(values.get(), values.size() - 1, 1, &last, first));
    EXPECT(last == 4);
}

int main()
try {
    gv::device device;

    edits_its_contents(device);
    holds_unusual_items(device);
    works_as_other_containers_do(device);
    items_are_reached_from_the_host(device);
    a_full_device_is_a_bad_alloc();
    moves(device);
    throws_and_stays_whole(device);
    is_shared(device);
    if (device.index() == GPUVEC_DEVICE_CPU) {
        expect_same_programs(standard_kit(), nullptr, GPUVEC_STREAM_PER_THREAD, 100000);
    } else {
        expect_same_programs(standard_kit(), own_stream(), own_stream(), 100000);
        a_vector_may_go_during_its_push(device);
        a_vector_may_go_during_a_capture(device);
        a_vector_without_a_stream_outlasts_work_on_any();
        a_new_stream_follows_the_old(device);
        a_push_follows_the_work_of_every_column(device);
        a_push_ends_with_its_scope(device);
        a_table_owns_its_columns_and_their_push(device);
    }
    std::printf("device %d: right\n", device.index());
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
