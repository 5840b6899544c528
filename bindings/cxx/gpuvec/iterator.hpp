// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: a vector's iterators and references where there is no Thrust. The host cannot
// touch a GPU's memory, so they copy each item that is read or written, on the vector's stream.
#ifndef GPUVEC_ITERATOR_HPP
#define GPUVEC_ITERATOR_HPP

#include "owner.hpp"

#include <cstddef>
#include <cstring>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>

namespace gpuvecxx::detail
{

// `Item` may be const. As with Thrust's device_reference, assigning to one changes its item.
template <class Item> class item_reference
{
  public:
    using value_type = std::remove_const_t<Item>;

    item_reference(const array_owner *owner, Item *address) noexcept
        : owner_(owner), address_(address)
    {
    }

    item_reference(const item_reference &) = default;
    ~item_reference() = default;

    operator value_type() const
    {
        alignas(Item) unsigned char bytes[sizeof(Item)];

        if (on_host())
            return *address_;
        check(gpuvec_read(owner_->array, position(), 1, bytes, owner_->place.stream));
        return *std::launder(reinterpret_cast<value_type *>(bytes));
    }

    // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment,cert-oop54-cpp)
    const item_reference &operator=(const value_type &value) const
    {
        static_assert(!std::is_const_v<Item>, "the vector is const");
        if (on_host()) {
            std::memmove(static_cast<void *>(address_), std::addressof(value), sizeof(Item));
        } else {
            check(gpuvec_write(owner_->array, position(), 1, std::addressof(value),
                               owner_->place.stream));
            check(owner_->await_stream());
        }
        return *this;
    }

    const item_reference &operator=(const item_reference &other) const
    {
        return *this = static_cast<value_type>(other);
    }
    // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment,cert-oop54-cpp)

    Item *operator&() const noexcept { return address_; }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GPUVEC_UPDATE(operation) \
    template <class Operand> \
    const item_reference &operator operation(const Operand &operand) const \
    { \
        value_type value = *this; \
\
        value operation operand; \
        return *this = value; \
    }
    // NOLINTEND(bugprone-macro-parentheses)
    GPUVEC_UPDATE(+=)
    GPUVEC_UPDATE(-=)
    GPUVEC_UPDATE(*=)
    GPUVEC_UPDATE(/=)
    GPUVEC_UPDATE(%=)
    GPUVEC_UPDATE(&=)
    GPUVEC_UPDATE(|=)
    GPUVEC_UPDATE(^=)
    GPUVEC_UPDATE(<<=)
    GPUVEC_UPDATE(>>=)
#undef GPUVEC_UPDATE

    const item_reference &operator++() const
    {
        value_type value = *this;

        return *this = ++value;
    }

    const item_reference &operator--() const
    {
        value_type value = *this;

        return *this = --value;
    }

    value_type operator++(int) const
    {
        value_type value = *this, before = value++;

        *this = value;
        return before;
    }

    value_type operator--(int) const
    {
        value_type value = *this, before = value--;

        *this = value;
        return before;
    }

    // NOLINTNEXTLINE(performance-noexcept-swap,bugprone-exception-escape): a copy can fail
    friend void swap(item_reference one, item_reference other)
    {
        value_type kept = one;

        one = other;
        other = kept;
    }

  private:
    bool on_host() const noexcept
    {
        return owner_->place.device_index == GPUVEC_DEVICE_CPU;
    }

    size_t position() const noexcept
    {
        return static_cast<size_t>(address_ - static_cast<Item *>(gpuvec_data(owner_->array)));
    }

    const array_owner *owner_;
    Item *address_;
};

// It converts to its address, and so is compared and subtracted as a pointer is.
template <class Item> class item_iterator
{
  public:
    using value_type = std::remove_const_t<Item>;
    using difference_type = std::ptrdiff_t;
    using reference = item_reference<Item>;
    using iterator_category = std::random_access_iterator_tag;

    // A copy of the item, whose members can be read and not written.
    struct pointer {
        const value_type copy;

        const value_type *operator->() const noexcept { return std::addressof(copy); }
    };

    item_iterator() = default;
    item_iterator(const array_owner *owner, Item *address) noexcept
        : owner_(owner), address_(address)
    {
    }

    template <class Other, class = std::enable_if_t<std::is_same_v<const Other, Item>>>
    item_iterator(item_iterator<Other> other) noexcept : owner_(other.owner()), address_(other)
    {
    }

    const array_owner *owner() const noexcept { return owner_; }
    operator Item *() const noexcept { return address_; }

    reference operator*() const noexcept { return {owner_, address_}; }
    pointer operator->() const { return {**this}; }

    template <class Count> reference operator[](Count steps) const noexcept
    {
        return {owner_, address_ + steps};
    }

    template <class Count, class = decltype(static_cast<Item *>(nullptr) + Count())>
    item_iterator operator+(Count steps) const noexcept
    {
        return {owner_, address_ + steps};
    }

    template <class Count, class = decltype(static_cast<Item *>(nullptr) + Count())>
    item_iterator operator-(Count steps) const noexcept
    {
        return {owner_, address_ - steps};
    }

    template <class Count, class = decltype(static_cast<Item *>(nullptr) + Count())>
    friend item_iterator operator+(Count steps, item_iterator from) noexcept
    {
        return from + steps;
    }

    template <class Count> item_iterator &operator+=(Count steps) noexcept
    {
        return *this = *this + steps;
    }
    template <class Count> item_iterator &operator-=(Count steps) noexcept
    {
        return *this = *this - steps;
    }
    item_iterator &operator++() noexcept { return *this += 1; }
    item_iterator &operator--() noexcept { return *this -= 1; }
    item_iterator operator++(int) noexcept { return {owner_, address_++}; }
    item_iterator operator--(int) noexcept { return {owner_, address_--}; }

  private:
    const array_owner *owner_ = nullptr;
    Item *address_ = nullptr;
};

template <class Iter> inline constexpr bool is_item_iterator = false;
template <class Item> inline constexpr bool is_item_iterator<item_iterator<Item>> = true;

} // namespace gpuvecxx::detail

#endif
