// SPDX-License-Identifier: MIT
// One random program for a gpuvecxx::vector and for the vector that it replaces. Both must see the
// same numbers, although they look at the items from a stream that waits for no other.
#pragma once

#include "expect.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <random>

// `Kit` has make(), which gives an empty vector, and look(vector, first, count), which copies
// items to the host.
template <class Kit> class random_program
{
  public:
    using Vector = decltype(std::declval<Kit>().make());

    // A few vectors get up to `large` items, so that a GPU is still busy if a member does not wait.
    random_program(Kit kit, unsigned seed, size_t large) : kit_(kit), random_(seed), large_(large)
    {
    }

    std::vector<long> run(unsigned steps)
    {
        std::array<Vector, 3> vectors = {kit_.make(), kit_.make(), kit_.make()};

        for (unsigned step = 0; step < steps; step++) {
            size_t which = below(3);
            Vector &v = vectors.at(which), &other = vectors.at((which + 1 + below(2)) % 3);
            size_t family = v.size() + other.size() > 4 * large_ ? 0 : below(5);

            if (family == 0)
                replace(v, other);
            else if (family == 1)
                change_size(v);
            else if (family == 2)
                insert_or_erase(v, other);
            else if (family == 3 && !v.empty())
                touch(v, other);
            else
                queue_then_read(v);
            note(v);
        }
        return seen_;
    }

  private:
    size_t below(size_t bound)
    {
        return random_() % bound;
    }
    size_t some_size()
    {
        return below(8) ? below(40) : below(large_);
    }
    int some_item()
    {
        return static_cast<int>(below(1000));
    }
    std::ptrdiff_t up_to(size_t most)
    {
        return static_cast<std::ptrdiff_t>(below(most + 1));
    }

    // The end first, as that is written last.
    void note(const Vector &v)
    {
        size_t count = std::min<size_t>(v.size(), 64);

        seen_.push_back(static_cast<long>(v.size()));
        for (size_t first : {v.size() - count, below(v.size() - count + 1)}) {
            for (int item : kit_.look(v, first, count))
                seen_.push_back(item);
        }
    }

    void replace(Vector &v, Vector &other)
    {
        size_t count = some_size();
        int item = some_item();
        const std::list<short> listed(below(9), static_cast<short>(item));

        switch (below(10)) {
        case 0:
            return note(Vector(count));
        case 1:
            return note(Vector(count, item));
        case 2:
            return note(Vector(other));
        case 3:
            return note(Vector(other.begin() + up_to(other.size()), other.end()));
        case 4:
            return v.assign(count, item);
        case 5:
            return v.assign(listed.begin(), listed.end());
        case 6:
            return v.assign(other.begin(), other.begin() + up_to(other.size()));
        case 7:
            return note(v = other);
        case 8:
            return note(v = {item, 1, 2});
        default:
            v = std::move(other);
            other.clear(); // NOLINT(bugprone-use-after-move): that is what is tested
            return other.push_back(item);
        }
    }

    void change_size(Vector &v)
    {
        size_t count = some_size();

        switch (below(6)) {
        case 0:
            return v.resize(count);
        case 1:
            return v.resize(count, some_item());
        case 2:
            v.reserve(count);
            return seen_.push_back(v.capacity() >= count);
        case 3:
            return v.shrink_to_fit();
        case 4:
            return v.push_back(some_item());
        default:
            return v.empty() ? v.clear() : v.pop_back();
        }
    }

    void insert_or_erase(Vector &v, Vector &other)
    {
        std::ptrdiff_t at = below(3) ? up_to(v.size()) : static_cast<std::ptrdiff_t>(v.size());
        std::ptrdiff_t length = up_to(v.size() - static_cast<size_t>(at));
        size_t count = some_size();
        int item = some_item();

        switch (below(6)) {
        case 0:
            return seen_.push_back(*v.insert(v.begin() + at, item));
        case 1:
            return static_cast<void>(v.insert(v.begin() + at, count, item));
        case 2:
            return static_cast<void>(v.insert(v.begin() + at, other.begin(), other.end()));
        case 3:
            at = up_to(std::min<size_t>(other.size(), 9));
            return static_cast<void>(v.insert(v.end(), other.crbegin(), other.crbegin() + at));
        case 4:
            return static_cast<void>(v.erase(v.begin() + at, v.begin() + at + length));
        default:
            return swap(v, other);
        }
    }

    void touch(Vector &v, Vector &other)
    {
        size_t at = below(v.size());

        v[at] = some_item();
        v.back() += v.front();
        v.front() %= 1000;
        v.back() %= 1000;
        seen_.insert(seen_.end(),
                     {v[at]++, *v.crbegin(), v.end() - v.begin(), v == other, v != other});
        v.push_back(v[at]);
    }

    // gpuvec's own members only queue their work, and reading an item must still find it done.
    void queue_then_read(Vector &v)
    {
        size_t count = 1 + some_size();
        int item = some_item();

        if constexpr (std::is_same_v<Vector, gv::vector<int>>) {
            v.reserve(count);
            v.set_size(count);
            v.fill(0, count, 7);
            v.append(&item, 1);
        } else {
            v.assign(count, 7);
            v.push_back(item);
        }
        seen_.push_back(below(2) ? static_cast<int>(v.back()) : static_cast<int>(*(v.end() - 1)));
    }

    Kit kit_;
    std::mt19937_64 random_;
    size_t large_;
    std::vector<long> seen_;
};

// Makes gpuvec's vectors as Thrust's are made, or else on a stream of their own.
struct our_kit {
    gpuvec_stream looking, working;
    gpuvec_storage storage;

    gv::vector<int> make() const
    {
        return working ? gv::vector<int>(gv::device(), gv::options().storage(storage), working)
                       : gv::vector<int>();
    }

    std::vector<int> look(const gv::vector<int> &v, size_t first, size_t count) const
    {
        std::vector<int> items(count);

        if (count)
            gv::check(gpuvec_read(v.get(), first, count, items.data(), looking));
        return items;
    }
};

// GPUVEC_TEST_OPERATIONS makes the programs longer.
template <class Kit>
void expect_same_programs(Kit theirs, gpuvec_stream looking, gpuvec_stream working, size_t large)
{
    const char *asked = std::getenv("GPUVEC_TEST_OPERATIONS");
    auto steps = static_cast<unsigned>(asked ? std::strtoul(asked, nullptr, 10) : 500);
    unsigned seed = 0;

    for (our_kit ours : {our_kit{looking, nullptr, GPUVEC_STORAGE_MAPPED},
                         our_kit{looking, working, GPUVEC_STORAGE_MAPPED},
                         our_kit{looking, working, GPUVEC_STORAGE_MOVING}}) {
        seed++;
        EXPECT(random_program(ours, seed, large).run(steps) ==
               random_program(theirs, seed, large).run(steps));
    }
}
