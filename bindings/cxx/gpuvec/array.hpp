// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: those members of a vector that are the C library's, and work in stream order.
#ifndef GPUVEC_ARRAY_HPP
#define GPUVEC_ARRAY_HPP

#include "owner.hpp"

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace gpuvecxx::detail
{

template <class Flag> const unsigned char *mask_bytes(const Flag *flags) noexcept
{
    static_assert(sizeof(Flag) == 1, "a mask has one byte for each element");
    return reinterpret_cast<const unsigned char *>(flags);
}

template <class Item> std::vector<Item> copy_to_host(const gpuvec *from, gpuvec_stream stream)
{
    // std::vector packs bools into bits.
    using stored = std::conditional_t<std::is_same_v<Item, bool>, unsigned char, Item>;
    std::vector<stored> host(from ? gpuvec_size(from) : 0);

    if (!host.empty())
        check(gpuvec_read(from, 0, host.size(), host.data(), stream));
    if constexpr (std::is_same_v<Item, bool>)
        return {host.begin(), host.end()};
    else
        return host;
}

template <class Owner, auto Sync, auto End> class open_push;

// Once moved from, it is empty. Its next change gives it a new array, with the default options.
template <class Item> class typed_array
{
    // Not is_trivially_copyable, which CUDA's own __half2 fails.
    static_assert(std::is_trivially_destructible_v<Item>, "gpuvec copies items as plain bytes");
    static_assert(alignof(Item) <= 4096, "gpuvec aligns items to at most a page of 4096 bytes");

  public:
    typed_array(const typed_array &) = delete;
    typed_array &operator=(const typed_array &) = delete;

    gpuvec *get() const noexcept { return owner_ ? owner_->array : nullptr; }
    int device_index() const noexcept { return place_.device_index; }
    gpuvec_stream stream() const noexcept { return place_.stream; }

    // Waits for the old stream, so that no work on the new one can overtake it.
    void set_stream(gpuvec_stream stream)
    {
        if (stream != place_.stream)
            finish();
        place_ = {place_.device_index, stream, false};
        if (owner_)
            owner_->place = place_;
    }

    // A raw pointer, which Thrust takes for the host's. Give Thrust begin().
    Item *data() noexcept { return get() ? static_cast<Item *>(gpuvec_data(get())) : nullptr; }
    const Item *data() const noexcept { return const_cast<typed_array *>(this)->data(); }
    size_t size() const noexcept { return ask(gpuvec_size); }
    bool empty() const noexcept { return size() == 0; }
    size_t capacity() const noexcept { return ask(gpuvec_capacity); }
    size_t bytes_held() const noexcept { return ask(gpuvec_bytes_held); }
    size_t bytes_spilled() const noexcept { return ask(gpuvec_bytes_spilled); }
    gpuvec_state state() const noexcept
    {
        return get() ? gpuvec_state_of(get()) : GPUVEC_STATE_READY;
    }

    void set_size(size_t count) { check(gpuvec_set_size(to_change(), count)); }

    void append(const Item *source, size_t count)
    {
        check(gpuvec_append(to_change(), source, count, stream()));
    }

    template <class Flag> void append_if(const Item *source, const Flag *flags, size_t count)
    {
        check(gpuvec_append_if(to_change(), source, mask_bytes(flags), count, stream()));
    }

    template <class Flag> void keep_if(const Flag *flags)
    {
        check(gpuvec_keep_if(to_change(), mask_bytes(flags), stream()));
    }

    void erase(size_t first, size_t count)
    {
        check(gpuvec_erase(to_change(), first, count, stream()));
    }

    void write(size_t first, size_t count, const Item *source)
    {
        check(gpuvec_write(to_change(), first, count, source, stream()));
    }

    void fill(size_t first, size_t count, const Item &element)
    {
        check(gpuvec_fill(to_change(), first, count, std::addressof(element), stream()));
    }

    void read(size_t first, size_t count, Item *host) const
    {
        if (owner_ || first || count)
            check(gpuvec_read(get(), first, count, host, stream()));
    }

    std::vector<Item> to_host() const { return copy_to_host<Item>(get(), stream()); }

    void suspend(gpuvec_contents how = GPUVEC_KEEP)
    {
        check(gpuvec_suspend(to_change(), how, stream()));
    }

    void resume() { check(gpuvec_resume(to_change(), stream())); }
    void publish() { check(gpuvec_publish(to_change(), stream())); }
    void grant(const device &peer) { check(gpuvec_grant(to_change(), peer.get())); }

    // False once the writer is gone and all is taken in.
    bool follow(size_t count, unsigned milliseconds)
    {
        gpuvec_status status = gpuvec_follow(get(), count, milliseconds);

        if (status != GPUVEC_ERR_ENDED)
            check(status);
        return status == GPUVEC_OK;
    }

    void destroy_async()
    {
        check(gpuvec_destroy_async(get(), stream()));
        if (owner_)
            owner_->array = nullptr;
        owner_.reset();
    }

  protected:
    explicit typed_array(const placement &place) noexcept : place_(place) {}
    typed_array(typed_array &&) noexcept = default;
    typed_array &operator=(typed_array &&) noexcept = default;
    ~typed_array() = default;

    // open(&array, device) is the C function that makes the array.
    template <class Open> void open_with(Open open)
    {
        auto made = std::make_shared<array_owner>(place_);

        check(open(&made->array, made->on.get()));
        owner_ = std::move(made);
    }

    void create(const gpuvec_options *chosen)
    {
        open_with([&](gpuvec **out, gpuvec_device *on) {
            return gpuvec_create(out, on, sizeof(Item), chosen);
        });
    }

    gpuvec *to_change()
    {
        if (!owner_)
            create(nullptr);
        return owner_->array;
    }

    void finish() const
    {
        if (owner_)
            check(owner_->await_stream());
    }

    std::shared_ptr<array_owner> owner_;
    placement place_;

  private:
    template <class Owner, auto Sync, auto End> friend class open_push;

    size_t ask(size_t (*question)(const gpuvec *)) const noexcept
    {
        return get() ? question(get()) : 0;
    }
};

} // namespace gpuvecxx::detail

#endif
