// SPDX-License-Identifier: MIT
// The checks of the programs that try gpuvec.hpp.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <gpuvec.hpp>

namespace gv = gpuvecxx;

inline void expect_at(bool holds, const char *text, int line)
{
    if (!holds) {
        std::fprintf(stderr, "line %d: %s; last error: %s\n", line, text, gpuvec_last_error());
        std::exit(1);
    }
}

#define EXPECT(...) expect_at((__VA_ARGS__), #__VA_ARGS__, __LINE__)

// The status of the exception that the work throws, which must carry a message.
template <class Work> gpuvec_status thrown_by(Work work)
{
    try {
        work();
    } catch (const gv::error &error) {
        EXPECT(*error.what() != '\0');
        return error.status();
    }
    return GPUVEC_OK;
}

template <class T> bool holds(const gv::vector<T> &v, std::initializer_list<T> elements)
{
    return v.to_host() == std::vector<T>(elements);
}
