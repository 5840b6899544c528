// SPDX-License-Identifier: MIT
// A step of examples/contacts.cu, which sorts within its graph, beside reading the count on the
// host.
#include "../../examples/contacts.cuh"
#include "bench.cuh"

using namespace contacts;

// The memory that the rule allows a column of that many rows of 4 bytes.
static size_t allowed(size_t rows)
{
    return std::min(8 * rows + 4 * MiB, 4 * rows + 384 * MiB);
}

static void bench_contacts()
{
    cudaStream_t stream = cudaStreamPerThread;
    gv::device device(0);
    Buffer<int> reach(1), ours(spheres), theirs(spheres);
    Buffer<> scratch(64 * MiB);
    Contacts found(device, stream);
    gv::size_switch<unsigned, unsigned, int, int> sorter(device, stream);

    // The peer has all of its working memory beforehand, and sorts the exact count.
    constexpr size_t most = size_t{32} * spheres;
    gv::table work{gv::vector<unsigned>(most), gv::vector<unsigned>(most), gv::vector<int>(most),
                   gv::vector<int>(most)};
    cudaGraphExec_t finding = captured(stream, [&] { find(found, reach); });
    cudaGraphExec_t whole = captured(stream, [&] {
        find(found, reach);
        sorter.capture(found.sink(), [&](size_t count, cudaStream_t on) {
            auto take = [&](size_t bytes) { return sorter.scratch(bytes); };

            check(sort_and_press(found, sorter.sink(), count, ours, take, on));
        });
    });
    auto in_the_graph = [&] { check(cudaGraphLaunch(whole, stream)); };
    auto through_the_host = [&] {
        check(cudaGraphLaunch(finding, stream));
        check(sort_and_press(
            found, work.sink(), found.sync(), theirs, [&](size_t) { return +scratch; }, stream));
    };

    check(cudaMemset(ours, 0, spheres * sizeof(int)));
    check(cudaMemset(theirs, 0, spheres * sizeof(int)));
    for (int length : {210, 500, 900, 1000}) {
        check(cudaMemcpy(reach, &length, sizeof length, cudaMemcpyDefault));
        auto times = time_in_turn(
            {{in_the_graph, nullptr, nullptr, 10}, {through_the_host, nullptr, nullptr, 10}}, 7);
        size_t rows = found.sync(), padded = sorter.sync();

        times[0].held = found.bytes_held() + sorter.bytes_held();
        report("a step of " + std::to_string(rows) + " contacts", times[0], "count on the host",
               times[1], {Target::speed_at_least, 0.95},
               differences(ours, theirs, spheres * sizeof(int)));
        if (length == 1000)
            report_share("their memory with CUB's, of what the rule allows the columns",
                         static_cast<double>(times[0].held) /
                             static_cast<double>(3 * allowed(rows) + 4 * allowed(padded)),
                         false, 1, 0);
    }
    check(cudaGraphExecDestroy(finding));
    check(cudaGraphExecDestroy(whole));
}

static const Group contacts_group("contacts", bench_contacts);
